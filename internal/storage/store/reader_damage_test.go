package store

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
)

func TestAMadeUpLogOffsetCostsAReplicaOnlyAFewReads(t *testing.T) {
	options := Options{SegmentSize: 32 << 20, Replication: Replication{Peers: func() []Peer { return nil }}}
	simulate(t, options, func(r *rig) {
		var last Receipt
		for range 900 {
			last = r.append(0, 10_000)
		}
		time.Sleep(time.Second)
		var reads atomic.Int32
		r.device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
			if c.Op == "read" {
				reads.Add(1)
			}
			return nil
		}})
		var out Records
		defer out.Release()
		if err := r.Reader().ReadAt(r.t.Context(), last.LogOffset+5000, &out); !errors.Is(err, ErrNotFound) || reads.Load() == 0 || reads.Load() > 3 {
			r.t.Errorf("got %v after %d reads", err, reads.Load())
		}
	})
}

func TestAStrictReadTellsDamageFromAMadeUpLogOffset(t *testing.T) {
	// The sizes put the nearest batch header inside the first window, inside a later one, and beyond them all.
	for _, size := range []int{1000, 100_000, 2 << 20} {
		simulate(t, Options{SegmentSize: 32 << 20}, func(r *rig) {
			sound, damaged := r.append(0, size), r.append(0, size)
			r.append(0, size)
			time.Sleep(time.Second)
			at := r.log.Locate(damaged.LogOffset+int64(size)/2, 0)
			must(r.t, disk.With(r.process, at.File, disk.Writable, func(f disk.File) error {
				_, err := f.WriteAt([]byte{0}, at.Position)
				return err
			}))
			out := Records{Strict: true}
			defer out.Release()
			for logOffset, want := range map[int64]error{
				sound.LogOffset: nil, sound.LogOffset + int64(size): ErrNotFound,
				damaged.LogOffset: ErrDamaged, damaged.LogOffset + int64(size): ErrDamaged,
			} {
				if err := r.Reader().ReadAt(r.t.Context(), logOffset, &out); !errors.Is(err, want) {
					r.t.Errorf("with messages of %d bytes, a read at %d gets %v instead of %v", size, logOffset, err, want)
				}
			}
		})
	}
}
