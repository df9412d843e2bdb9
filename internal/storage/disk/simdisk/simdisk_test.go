package simdisk

import (
	"bytes"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

func TestPowerCutKeepsWhatIsSyncedAndAnyPartOfTheRest(t *testing.T) {
	outcomes := map[string]bool{}
	for seed := range uint64(300) {
		device := New(seed)
		p := device.Boot()
		must(t, disk.ReplaceWith(p, "/synced", bytes.Repeat([]byte("o"), 3*sectorSize)))
		must(t, disk.With(p, "/synced", disk.Writable, func(f disk.File) error {
			_, err := f.WriteAt(bytes.Repeat([]byte("n"), 2*sectorSize), sectorSize)
			return err
		}))
		must(t, disk.With(p, "/unlinked", disk.Create, disk.File.Sync))
		device.PowerCut()
		if _, err := p.List("/"); !errors.Is(err, ErrDead) {
			t.Fatalf("a dead process got %v", err)
		}

		p = device.Boot()
		data, err := disk.ReadFile(p, "/synced", 1<<20)
		must(t, err)
		names, err := p.List("/")
		must(t, err)
		outcomes[fmt.Sprintf("%c%c%c %d", data[0], data[sectorSize], data[2*sectorSize], len(names))] = true
	}
	if len(outcomes) != 8 || !outcomes["oon 1"] || !outcomes["ono 2"] {
		t.Errorf("got the outcomes %v", outcomes)
	}
}

func TestASyncAfterAFailedSyncProvesNothing(t *testing.T) {
	device, data := New(1), bytes.Repeat([]byte("n"), 64*sectorSize)
	p := device.Boot()
	f, err := p.Open("/file", disk.Create)
	must(t, err)
	_, err = f.WriteAt(data, 0)
	must(t, err)
	device.SetFaults(Faults{Hook: func(Call) error { return syscall.EIO }})
	failure := f.Sync()
	device.SetFaults(Faults{})
	must(t, f.Sync())
	cached, _ := disk.ReadFile(p, "/file", 1<<20)
	must(t, f.DropCache())
	if stored, _ := disk.ReadFile(p, "/file", 1<<20); failure == nil || !bytes.Equal(cached, data) || bytes.Equal(stored, data) {
		t.Errorf("after %v the cache must have the data, and the device only part of it", failure)
	}
}
