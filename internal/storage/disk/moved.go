package disk

//go:fix inline
type GentleWriter = ThrottledWriter

//go:fix inline
func RemoveGently(fs FS, paths []string, behind func() bool) error {
	return RemoveThrottled(fs, paths, behind)
}
