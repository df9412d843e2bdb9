package disk

import "golang.org/x/sys/unix"

// BlockBytes converts one of statfs's counts to bytes. They are in units of Frsize.
// Bsize is only the best size for I/O, which on virtiofs can be hundreds of times that.
func BlockBytes(space *unix.Statfs_t, blocks uint64) int64 { return int64(blocks) * space.Frsize }

// Space is the capacity of a file system, in bytes.
type Space struct {
	// Free is what an ordinary user can still allocate.
	Free, Used, Size int64
}

// SpaceOf describes the file system that holds dir. Its Size is 0 if that is unknown.
func SpaceOf(dir string) Space {
	var space unix.Statfs_t
	if unix.Statfs(dir, &space) != nil {
		return Space{}
	}
	return Space{Free: BlockBytes(&space, space.Bavail), Used: BlockBytes(&space, space.Blocks-space.Bfree), Size: BlockBytes(&space, space.Blocks)}
}
