package segment

import (
	"bytes"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
)

func TestASegmentThatExpiresUnderAReadFailsNoOther(t *testing.T) {
	r := newRig(t)
	must(t, r.log.Allocator.Preallocate())
	expiring, kept := r.write(true, "a")+BatchHeaderSize, int64(MinSize+HeaderSize)
	frame := append(make(Frame, FrameHeaderSize), "b"...)
	r.log.Secrets().Seal(frame, kept, 2, 0)
	r.patch(r.log.path(MinSize), HeaderSize, frame)
	r.log.durable.Store(2 * MinSize) // a lone frame in a sealed segment is read straight from the device

	r.device.SetFaults(simdisk.Faults{Hook: func(call simdisk.Call) error {
		if call == (simdisk.Call{Op: "open", Path: r.log.path(0)}) {
			must(t, r.log.Allocator.Expire(MinSize))
		}
		return nil
	}})
	var lease Lease
	defer lease.Release()
	slots := []Slot{{Offset: expiring, Size: 700}, {Offset: kept, Size: len(frame)}}
	_, err := r.log.Reader.Fill(slots, &lease)
	must(t, err)
	if slots[0].Frame != nil || !bytes.Equal(slots[1].Frame, frame) {
		t.Errorf("got %q and %q", slots[0].Frame, slots[1].Frame)
	}
}
