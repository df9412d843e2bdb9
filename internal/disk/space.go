package disk

import "golang.org/x/sys/unix"

// Space is a file system's, in bytes.
type Space struct {
	// Free is what an ordinary user can still allocate.
	Free, Size int64
}

// SpaceOf describes the file system that holds dir. Its Size is 0 if that is unknown.
func SpaceOf(dir string) Space {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return Space{}
	}
	return Space{Free: int64(stat.Bavail) * stat.Frsize, Size: int64(stat.Blocks) * stat.Frsize}
}
