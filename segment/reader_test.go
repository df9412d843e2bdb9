package segment

import (
	"bytes"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/wait"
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

// withBacklog returns a log of sealed segments that each begin with two frames, and a read cache of one block.
func withBacklog(t *testing.T, segments int) *rig {
	r := newRig(t)
	for r.log.Limit() < int64(segments)*MinSize {
		must(t, r.log.Allocator.Preallocate())
	}
	for n := range int64(segments) {
		for _, s := range backlogSlots(n) {
			frame := make(Frame, s.Size)
			r.log.Secrets().Seal(frame, s.Offset, 2, 0)
			r.patch(r.log.path(n*MinSize), s.Offset%MinSize, frame)
		}
	}
	r.log.durable.Store(r.log.Limit())
	must(t, r.log.Reader.SetCacheSize(cacheBlockSize))
	t.Cleanup(r.log.Close)
	return r
}

func backlogSlots(segment int64) []Slot {
	first := segment*MinSize + HeaderSize
	return []Slot{{Offset: first, Size: 100}, {Offset: first + 200, Size: 100}}
}

func (r *rig) fill(slots []Slot, noWait bool) (ReadCounts, error) {
	lease := Lease{Throttled: true, NoWait: noWait}
	defer lease.Release()
	return r.log.Reader.Fill(slots, &lease)
}

func TestABacklogBesideTheWriterGoesThroughTheReadCacheOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withBacklog(t, 3)
		reads := func(why string, segment int64, want ReadCounts) {
			t.Helper()
			if got, err := r.fill(backlogSlots(segment), false); got != want || err != nil {
				t.Errorf("%s: got %+v, %v", why, got, err)
			}
		}
		reads("the writer is idle", 0, ReadCounts{Mapped: 2})
		r.log.Reader.throttle.noteWrite()
		reads("the page cache has it", 0, ReadCounts{Mapped: 2})
		reads("the first reader", 1, ReadCounts{Cached: 2})
		reads("a reader close behind", 1, ReadCounts{Cached: 2})
		reads("the first reader goes on", 2, ReadCounts{Cached: 2})
		reads("a reader far behind", 1, ReadCounts{Mapped: 2})
	})
}

func TestAReadThatMustNotWaitLeavesTheDeviceAlone(t *testing.T) {
	for name, busy := range map[string]bool{"page cache": false, "read cache": true} {
		synctest.Test(t, func(t *testing.T) {
			r := withBacklog(t, 1)
			tries := func(why string, slots []Slot, want error) {
				t.Helper()
				r.device.SetFaults(simdisk.Faults{Hook: func(call simdisk.Call) error {
					t.Errorf("%s, %s: it made the call %v", name, why, call)
					return nil
				}})
				defer r.device.SetFaults(simdisk.Faults{})
				if _, err := r.fill(slots, true); !errors.Is(err, want) {
					t.Errorf("%s, %s: got %v, want %v", name, why, err, want)
				}
			}
			if busy {
				r.log.Reader.throttle.noteWrite()
			}
			tries("cold", backlogSlots(0), wait.ErrWouldBlock)
			tries("one cold frame", backlogSlots(0)[:1], wait.ErrWouldBlock)
			_, err := r.fill(backlogSlots(0), false)
			must(t, err)
			tries("warm", backlogSlots(0), nil)
			tries("one warm frame", backlogSlots(0)[:1], nil)
			tries("no such frame", []Slot{{Offset: HeaderSize + 1, Size: 100}}, wait.ErrWouldBlock)
			if !busy {
				time.Sleep(time.Second) // the simulated page cache keeps nothing
				tries("evicted", backlogSlots(0), wait.ErrWouldBlock)
			}
		})
	}
}
