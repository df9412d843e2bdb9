package store

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
)

// appendEveryKind returns once a frame for each derived structure is acknowledged.
func (r *rig) appendEveryKind() error {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
	defer cancel()
	never := r.Now().Add(time.Hour).UnixMilli()
	message := record.Message{Body: []byte("b"), Properties: record.AppendLabels(nil, "tag", []string{"key"})}
	var err error
	note := func(_ Receipt, failure error) { err = errors.Join(err, failure) }
	for _, q := range r.topic.Queues() {
		note(q.Submit(ctx, []record.Message{message}))
	}
	q := r.topic.Queues()[0]
	note(q.Schedule(ctx, &message, never))
	note(q.Prepare(ctx, &message, never))
	state := stateFrames(r.topic.id, []Change{{Key: "k", Value: strconv.FormatInt(r.pipeline.Reserved(), 10)}})
	_, failure := r.appender.appendControl(ctx, priorityControl, state[0], nil)
	return errors.Join(err, failure, r.Sync(ctx))
}

// isOutOfSegments reports whether messages must wait for the retention loop.
func (r *rig) isOutOfSegments() bool {
	_, err := r.appender.appendControl(r.t.Context(), priorityLocked, stateFrames(0, []Change{{Key: "k", Value: strings.Repeat("x", 1000)}})[0], nil)
	return errors.As(err, new(*flush.NoRoomError))
}

// Each call to the device, but for the log's own, stalls until more appends are acknowledged. So a lock
// that applying needs, and that is held across such a call, makes this test hang.
func TestAppendsAreAcknowledgedWhileOtherIOStalls(t *testing.T) {
	options := Options{
		SegmentSize: 1 << 20, RetentionSize: 8 << 20, CheckpointBytes: 1 << 20, IndexRunKeys: 2000, TimerRunSize: 200,
		QueueLimits: queue.Limits{FileEntries: 200, FlushSize: 100 * queue.EntrySize, Memory: 1 << 20},
	}
	simulate(t, options, func(r *rig) {
		doomed, err := r.Catalog().CreateTopic(r.t.Context(), "doomed", 1, nil)
		must(r.t, err)
		_, err = doomed.Queues()[0].Submit(r.t.Context(), make([]record.Message, 200))
		must(r.t, err)
		var stalled sync.Map
		r.device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
			if _, isSegment := disk.ParseNumberedName(strings.TrimPrefix(c.Path, "/commitlog/")); isSegment {
				return nil
			}
			// Once appends have used up the segments they do wait for the retention loop, which may be stalled here too.
			err := r.appendEveryKind()
			for tries := 0; err != nil && !r.isOutOfSegments(); tries++ {
				if tries == 10 {
					r.t.Errorf("during %v: %v", c, err)
					break
				}
				err = r.appendEveryKind()
			}
			top, _, _ := strings.Cut(c.Path[1:], "/")
			stalled.Store(c.Op+" "+top, true)
			return nil
		}})
		for range 250 {
			r.append(0, 100<<10)
			synctest.Wait()
		}
		var out Records
		q := r.topic.Queues()[1]
		inLastFile := q.Visible() - int64(options.QueueLimits.FlushSize/queue.EntrySize)
		must(r.t, q.Read(r.t.Context(), inLastFile, ReadLimits{}, nil, &out))
		out.Release()
		must(r.t, r.Catalog().DeleteTopic(r.t.Context(), "doomed"))
		synctest.Wait()
		r.device.SetFaults(simdisk.Faults{})
		for _, call := range []string{
			"sync MANIFEST", "sync checkpoint.tmp", "allocate commitlog", "write timers", "write index", "remove index",
			"write consumequeue", "sync consumequeue", "mmap consumequeue", "remove consumequeue",
		} {
			if _, ok := stalled.Load(call); !ok {
				r.t.Errorf("no %s was stalled", call)
			}
		}
	})
}

// BenchmarkApply gives the time for a message of applying batches, and the CPU time of flushing what they add to real files.
func BenchmarkApply(b *testing.B) {
	for _, c := range []struct{ topics, queues, batch int }{{1, 8, 1}, {1, 8, 256}, {1000, 4, 256}, {1, 10_000, 256}} {
		b.Run(fmt.Sprintf("%d-topics/%d-queues/%d-in-a-batch", c.topics, c.queues, c.batch), func(b *testing.B) {
			s, err := open(b.Context(), b.TempDir(), Options{SegmentSize: 16 << 20}, serving, nil) // without the background goroutines
			must(b, err)
			var queues []*Queue
			for i := range c.topics {
				t, err := s.Catalog().CreateTopic(b.Context(), "topic-"+strconv.Itoa(i), c.queues, nil)
				must(b, err)
				queues = append(queues, t.Queues()...)
			}
			must(b, s.pipeline.Quiesce(b.Context()))
			applyAndFlush(b, s, queues, c.batch)
			must(b, s.Close())
		})
	}
}

func applyAndFlush(b *testing.B, s *Store, queues []*Queue, batch int) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const counterAt = len("UNIQ_KEY\x01") + 24
	properties := record.Properties("UNIQ_KEY\x017F00000100002A9F0000000000000000\x02TAGS\x01TagA\x02CLUSTER\x01DefaultCluster\x02")
	messages := []record.Message{{Body: make([]byte, 128), Properties: properties}}
	frames, start := make([]byte, batch<<10), s.pipeline.Reserved()
	var applying, flushing time.Duration
	for n, offset := 0, start; n < b.N; {
		size := 0
		for end := n + batch; n < end; n++ {
			strconv.AppendInt(properties[:counterAt], int64(n), 36)
			o := newOutgoing(queues[n*7919%len(queues)], kindMessage, messages, trailer{})
			o.assign(1)
			o.encode(frames[size:], offset, s.log.Secrets())
			size, offset = size+o.size, offset+int64(o.size)
		}
		began := time.Now()
		s.derived.Apply(frames[:size], start)
		s.derived.Stage(offset)
		s.derived.Publish(offset)
		applying += time.Since(began)
		select {
		case <-s.derived.wake:
			before := threadTime(b)
			must(b, s.checkpointer.flush(false))
			flushing += threadTime(b) - before
		default:
		}
	}
	b.ReportMetric(float64(applying)/float64(b.N), "ns/op")
	b.ReportMetric(float64(flushing)/float64(b.N), "flush-ns/op")
}

func threadTime(b *testing.B) time.Duration {
	var now unix.Timespec
	must(b, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}
