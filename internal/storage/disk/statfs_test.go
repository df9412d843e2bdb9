package disk

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestSpaceIsCountedInFragments(t *testing.T) {
	space := unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096, Bavail: 10}
	if got := BlockBytes(&space, space.Bavail); got != 40960 {
		t.Errorf("got %d bytes", got)
	}
}
