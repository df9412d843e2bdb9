package disk_test

import (
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
)

func TestARemovalIsThrottledUntilItsCallerIsBehind(t *testing.T) {
	for behindAfter, want := range map[int]int{0: 0, 2: 2, 4: 4, 100: 6} {
		device := simdisk.New(1)
		d := device.Boot().Disk()
		paths := []string{"/a", "/b"}
		for _, path := range paths {
			must(t, disk.With(d, path, disk.Create, func(f disk.File) error { return f.Allocate(1 << 20) }))
		}
		pieces := 0
		device.SetFaults(simdisk.Faults{Hook: func(call simdisk.Call) error {
			if call.Op == "truncate" {
				pieces++
			}
			return nil
		}})
		must(t, disk.RemoveThrottled(d, paths, func() bool { return pieces >= behindAfter }))
		left, err := d.List("/")
		must(t, err)
		if pieces != want || len(left) > 0 {
			t.Errorf("behind after %d pieces: freed %d, want %d, and left %v", behindAfter, pieces, want, left)
		}
	}
}
