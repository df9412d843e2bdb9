package store

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

// A rig is a store on the simulated device and clock, with a topic of three queues.
type rig struct {
	*Store
	t       *testing.T
	host    *clocktest.Host
	device  *simdisk.Device
	process *simdisk.Process
	topic   *Topic
}

func simulate(t *testing.T, options Options, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, host: clocktest.New(), device: simdisk.New(1)}
		r.open(options)
		defer r.kill()
		test(r)
	})
}

func (r *rig) open(options Options) {
	var err error
	r.process = r.device.Boot()
	options.Disk, options.Clock, options.BufferSize = r.process.Disk(), r.host, 1
	r.Store, err = Open("/", options)
	must(r.t, err)
	r.topic, err = r.Catalog().CreateTopic(r.t.Context(), "t", 3, nil)
	must(r.t, err)
}

func (r *rig) kill() {
	r.process.Kill()
	_ = r.Close() // the device refuses all that it tries
}

func (r *rig) tryAppend(queue, size int) (Receipt, error) {
	receipt, err := r.topic.Queues()[queue].Submit(r.t.Context(), []record.Message{{Body: []byte(strings.Repeat("b", size))}})
	if err == nil {
		err = r.Await(r.t.Context(), receipt)
	}
	return receipt, err
}

func (r *rig) append(queue, size int) Receipt {
	r.t.Helper()
	receipt, err := r.tryAppend(queue, size)
	must(r.t, err)
	return receipt
}

// crashAndZero kills the store once it is idle, zeroes a range of its log, and opens it again.
func (r *rig) crashAndZero(logOffset int64, size int) {
	time.Sleep(2 * time.Second)
	at := r.log.Locate(logOffset, 0)
	r.kill()
	must(r.t, disk.With(r.device.Boot(), at.File, disk.Writable, func(f disk.File) error {
		_, err := f.WriteAt(make([]byte, size), at.Position)
		return err
	}))
	r.open(r.options)
}

func (r *rig) ends() string {
	q := r.topic.Queues()
	return fmt.Sprint(q[0].Visible(), q[1].Visible(), q[2].Visible())
}

func TestDamageToAQueuesNewestMessagesNeverFreesTheirOffsets(t *testing.T) {
	for name, c := range map[string]struct {
		at    int64
		size  int
		exact bool
	}{"a byte of the body": {150, 1, true}, "the record's queue offset": {20, 8, false}, "five whole messages": {-4 * 300, 5 * 300, false}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, Options{SegmentSize: 64 << 10}, func(r *rig) {
				r.append(2, 116)
				var last Receipt
				for range 10 {
					last = r.append(0, 116) // 300 bytes with its batch header
				}
				r.append(1, 2000)
				r.append(1, 2000)
				r.crashAndZero(last.LogOffset+c.at, c.size)
				ends := r.ends()
				if q := r.topic.Queues(); q[0].Visible() < 10 || q[1].Visible() != 2 || c.exact && ends != "10 2 1" {
					r.t.Fatalf("the queues end at %s", ends)
				}
				r.crashAndZero(0, 0)
				if r.ends() != ends {
					r.t.Errorf("the ends moved from %s to %s", ends, r.ends())
				}
				var out Records
				defer out.Release()
				next := r.append(0, 1).QueueOffset
				must(r.t, r.topic.Queues()[0].Read(r.t.Context(), 9, ReadLimits{}, nil, &out))
				if len(out.List) != 1 || out.List[0].QueueOffset() != next {
					r.t.Errorf("a reader does not get over the gaps to offset %d", next)
				}
			})
		})
	}
}

func TestDamageWiderThanAReplaySearchesIsNotTheLogsEnd(t *testing.T) {
	simulate(t, Options{SegmentSize: 32 << 20}, func(r *rig) {
		first := r.append(0, 1<<20)
		for range 25 {
			r.append(0, 1<<20)
		}
		r.crashAndZero(first.LogOffset, 18<<20)
		if r.topic.Queues()[0].Visible() != 26 || len(r.Recovery().Damage) == 0 {
			r.t.Errorf("the queues end at %s after %+v", r.ends(), r.Recovery())
		}
	})
}

// growState makes a snapshot take about two segments.
func (r *rig) growState() {
	for i := range 4000 {
		_, err := r.Catalog().ChangeState(r.t.Context(), r.topic, Change{Key: fmt.Sprintf("%030d", i), Value: "1"})
		must(r.t, err)
	}
}

func TestRetentionFreesAFullDiskWhateverTheSnapshotsSize(t *testing.T) {
	simulate(t, Options{SegmentSize: 64 << 10, RetentionAge: 10 * time.Second}, func(r *rig) {
		r.append(0, 1)
		r.growState()
		time.Sleep(time.Second) // for the reserve to grow with it
		r.device.SetFaults(simdisk.Faults{Full: true})
		_, err := r.tryAppend(0, 5000)
		for err == nil {
			_, err = r.tryAppend(0, 5000)
		}
		time.Sleep(20 * time.Second)
		if !errors.Is(err, segment.ErrFull) || r.log.Start() == 0 {
			r.t.Fatalf("after %v the log still starts at %d", err, r.log.Start())
		}
		r.append(0, 5000)
	})
}

func TestAnIdleStoreStopsWritingSnapshots(t *testing.T) {
	simulate(t, Options{SegmentSize: 64 << 10, RetentionAge: time.Hour}, func(r *rig) {
		r.device.SetFaults(simdisk.Faults{Latency: time.Millisecond})
		r.growState()
		time.Sleep(time.Minute)
		before := r.Stats().LogEnd
		time.Sleep(time.Minute)
		if r.Stats().LogEnd != before || len(r.Catalog().State(r.topic)) != 4000 {
			r.t.Errorf("the log grew from %d to %d", before, r.Stats().LogEnd)
		}
	})
}

func TestRolloverOutlastsAShortageOfDescriptors(t *testing.T) {
	simulate(t, Options{SegmentSize: 64 << 10}, func(r *rig) {
		synctest.Wait()
		var rejections atomic.Int32
		r.device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
			if c.Op == "open" && strings.HasSuffix(c.Path, "65536") && rejections.Add(1) < 100 {
				return syscall.EMFILE
			}
			return nil
		}})
		for range 20 {
			r.append(0, 5000)
		}
		if rejections.Load() < 100 {
			r.t.Error("the log did not roll over")
		}
	})
}
