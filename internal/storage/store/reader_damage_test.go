package store

import (
	"context"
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

func TestAReaderIsNotMovedPastDamageWhileAReplicaIsAway(t *testing.T) {
	var away atomic.Bool
	away.Store(true)
	peer := Peer{"peer", func(context.Context, RepairRequest) ([]byte, error) {
		if away.Load() {
			return nil, errors.New("no route to host")
		}
		return nil, nil // it has no sound copy
	}}
	simulate(t, Options{SegmentSize: 64 << 10, Replication: Replication{Peers: func() []Peer { return []Peer{peer} }}}, func(r *rig) {
		damaged := r.append(0, 1000)
		r.append(0, 1000)
		r.restart(r.options) // so that the checkpoint has both, and no replay meets the damage
		r.crashAndZero(damaged.LogOffset+500, 1)
		var out Records
		defer out.Release()
		read := func() error { return r.topic.Queues()[0].Read(r.t.Context(), 0, ReadLimits{}, nil, &out) }
		for range 3 {
			if err := read(); !errors.Is(err, ErrRepairing) || !r.Repair().AwaitsReplica() {
				r.t.Fatalf("with the replica away, a read gets %v and goes on at %d", err, out.Next)
			}
			time.Sleep(time.Minute)
		}
		away.Store(false)
		time.Sleep(time.Minute)
		if err := read(); err != nil || len(out.List) != 1 || out.Next != 2 {
			r.t.Errorf("once the message is lost, a read gets %v and %d messages, and goes on at %d", err, len(out.List), out.Next)
		}
	})
}
