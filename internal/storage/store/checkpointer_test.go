package store

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
)

const (
	expiringFiles = 1000
	removalTime   = time.Millisecond
)

// expireTogether runs test once the first of many queue files is being removed.
// Each removal takes removalTime and is counted. From then on, fault decides every call.
func expireTogether(t *testing.T, fault func(simdisk.Call) error, test func(r *rig, removals *atomic.Int32)) {
	limits := queue.Limits{FileEntries: 100, FlushSize: queue.EntrySize, Memory: 1 << 20}
	simulate(t, Options{SegmentSize: 1 << 20, RetentionAge: 10 * time.Second, QueueLimits: limits}, func(r *rig) {
		wide, err := r.Catalog().CreateTopic(r.t.Context(), "wide", expiringFiles, nil)
		must(r.t, err)
		for _, q := range wide.Queues() {
			receipt, err := q.Submit(r.t.Context(), []record.Message{{Body: []byte("b")}})
			must(r.t, err)
			must(r.t, r.Await(r.t.Context(), receipt))
		}
		for range 12 { // into the next segment
			r.append(0, 100<<10)
		}
		time.Sleep(time.Second)
		var removals atomic.Int32
		begun := make(chan struct{})
		r.device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
			if c.Op == "remove" && strings.Contains(c.Path, "/wide/") {
				if removals.Add(1) == 1 {
					close(begun)
				}
				time.Sleep(removalTime)
			}
			if fault == nil || removals.Load() == 0 {
				return nil
			}
			return fault(c)
		}})
		select {
		case <-begun:
			test(r, &removals)
		case <-time.After(time.Hour):
			r.t.Fatal("nothing expired")
		}
	})
}

func TestTheCheckpointerFlushesWhileManyQueueFilesAreRemoved(t *testing.T) {
	var flushed atomic.Bool
	expireTogether(t, func(c simdisk.Call) error {
		if strings.Contains(c.Path, "/t/1/") {
			flushed.Store(true)
		}
		return nil
	}, func(r *rig, removals *atomic.Int32) {
		r.append(1, 1)
		time.Sleep(expiringFiles / 4 * removalTime)
		if !flushed.Load() {
			r.t.Errorf("no flush after %d removals", removals.Load())
		}
		time.Sleep(expiringFiles * removalTime)
		if removals.Load() != expiringFiles {
			r.t.Errorf("%d files were removed", removals.Load())
		}
	})
}

func TestAFailingCheckpointerRemovesExpiredFilesAtOnce(t *testing.T) {
	for failing, errno := range map[string]error{"/wide/": syscall.EIO, "/t/1": syscall.ENOSPC} {
		expireTogether(t, func(c simdisk.Call) error {
			if strings.Contains(c.Path, failing) {
				return errno
			}
			return nil
		}, func(r *rig, removals *atomic.Int32) {
			r.append(1, 1)
			time.Sleep(roundInterval + 2*expiringFiles*removalTime)
			if removals.Load() != expiringFiles {
				r.t.Errorf("with %v, %d removals were tried", errno, removals.Load())
			}
		})
	}
}

func TestAStopLeavesNoExpiredQueueFiles(t *testing.T) {
	expireTogether(t, nil, func(r *rig, removals *atomic.Int32) {
		must(r.t, r.Close())
		if removals.Load() != expiringFiles {
			r.t.Errorf("%d files were removed", removals.Load())
		}
	})
}

func TestAnAppendWaitsOnlyUntilThereIsRoom(t *testing.T) {
	const queues, tailSize, writeTime = 2000, 4 * queue.EntrySize, time.Millisecond
	limits := queue.Limits{FileEntries: 100, FlushSize: 1 << 10, Memory: queues*tailSize/2 - 1}
	simulate(t, Options{SegmentSize: 16 << 20, QueueLimits: limits}, func(r *rig) {
		wide, err := r.Catalog().CreateTopic(r.t.Context(), "wide", queues, nil)
		must(r.t, err)
		r.device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
			if c.Op == "write" && strings.Contains(c.Path, "/wide/") {
				time.Sleep(writeTime)
			}
			return nil
		}})
		var all []outgoing
		for _, q := range wide.Queues() {
			all = append(all, newOutgoing(q, kindMessage, make([]record.Message, 1), trailer{}))
		}
		receipt, err := r.appender.append(r.t.Context(), priorityMessage, all, nil)
		must(r.t, errors.Join(err, r.Await(r.t.Context(), receipt)))
		began := time.Now()
		r.append(0, 1)
		if waited := time.Since(began); waited == 0 || waited > queues/10*writeTime {
			r.t.Errorf("the append waited for %d writes", waited/writeTime)
		}
	})
}
