package disk

import "golang.org/x/sys/unix"

// BlockBytes converts one of statfs's counts to bytes. They are in units of Frsize.
// Bsize is only the best size for I/O, which on virtiofs can be hundreds of times that.
func BlockBytes(space *unix.Statfs_t, blocks uint64) int64 { return int64(blocks) * space.Frsize }
