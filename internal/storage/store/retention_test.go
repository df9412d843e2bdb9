package store

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const fourDays = 96 * time.Hour

var aging = Options{SegmentSize: 64 << 10, RetentionAge: time.Hour}

func (r *rig) change(t *Topic, change Change) {
	receipt, err := r.Catalog().ChangeState(r.t.Context(), t, change)
	must(r.t, err)
	must(r.t, r.Await(r.t.Context(), receipt))
}

func (r *rig) commit(group string, q *Queue, offset int64) {
	r.change(nil, Change{Key: GroupKeyPrefix + group, Value: "{}"})
	r.change(q.topic, Change{Key: q.OffsetKey(group), Value: strconv.FormatInt(offset, 10)})
}

// fill appends 100 messages to the first queue, which take about eight segments.
func (r *rig) fill() *Queue {
	for range 100 {
		r.append(0, 5000)
	}
	return r.topic.Queues()[0]
}

// pass lets the retention loop see the present, and the time after d.
func (r *rig) pass(d time.Duration) {
	time.Sleep(2 * time.Second)
	r.host.Pass(d)
	time.Sleep(3 * time.Second)
}

func (r *rig) restart(options Options) {
	must(r.t, r.Close())
	r.open(options)
}

func (r *rig) oldest() int64 {
	oldest, _, err := r.topic.Queues()[0].Bounds(r.t.Context())
	must(r.t, err)
	return oldest
}

func TestAgeDeletesOnlyWhatEveryGroupHasCommitted(t *testing.T) {
	simulate(t, aging, func(r *rig) {
		q := r.fill()
		r.commit("fast", q, 100)
		r.commit("slow", r.topic.Queues()[1], 0) // it has no offset in the first queue yet
		must(r.t, r.Close())
		r.host.Pass(2 * time.Hour)
		r.open(aging)
		r.pass(0)
		retained := r.Retained()
		if u := retained.Unread["slow"]; r.oldest() != 0 || retained.Bytes < 400<<10 || len(retained.Unread) != 1 || u[0].From != 0 || u[0].To < 85 {
			r.t.Fatalf("the queue starts at %d, with %+v retained", r.oldest(), retained)
		}
		r.commit("slow", r.topic.Queues()[0], 50)
		r.pass(0)
		if oldest := r.oldest(); oldest > 50 || oldest < 35 {
			r.t.Errorf("with 50 committed the queue starts at %d", oldest)
		}
		r.change(nil, Change{Key: GroupKeyPrefix + "slow", Delete: true})
		r.pass(0)
		if r.oldest() < 85 || r.Stats().ExpiredUnread != 0 || r.Retained().Bytes != 0 {
			r.t.Errorf("without the group the queue starts at %d, and %d count as unread", r.oldest(), r.Stats().ExpiredUnread)
		}
	})
}

func TestAgeSparesRetriesAndDeadLetters(t *testing.T) {
	for _, name := range []string{"%DLQ%g", "%RETRY%g", UndecidedTopic} {
		simulate(t, aging, func(r *rig) {
			topic, err := r.Catalog().CreateTopic(r.t.Context(), name, 1, nil)
			must(r.t, err)
			_, err = topic.Queues()[0].Submit(r.t.Context(), []record.Message{{Body: []byte("b")}})
			must(r.t, err)
			r.change(nil, Change{Key: GroupKeyPrefix + "g", Value: "{}"})
			r.fill()
			r.pass(2 * time.Hour)
			if r.log.Start() != 0 {
				r.t.Errorf("the message in %s has expired", name)
			}
			r.commit("g", topic.Queues()[0], 1)
			r.pass(0)
			if r.log.Start() == 0 {
				r.t.Errorf("the message in %s is kept after it was read", name)
			}
		})
	}
}

func TestUnreadMessagesThatMustGoAreCounted(t *testing.T) {
	var free atomic.Int64
	short, strict, sized := aging, aging, aging
	short.Space = func() disk.Space { return disk.Space{Free: free.Load(), Size: 1 << 20} }
	strict.StrictRetention = true
	sized.RetentionSize = 256 << 10
	for name, options := range map[string]Options{"short of space": short, "strict": strict, "sized": sized} {
		simulate(t, options, func(r *rig) {
			free.Store(1 << 10)
			r.commit("g", r.topic.Queues()[0], 0)
			r.fill()
			r.pass(0)
			if r.oldest() != 0 && options.RetentionSize == 0 {
				r.t.Errorf("%s: messages have expired before their age", name)
			}
			r.pass(2 * time.Hour)
			counted := r.Stats().ExpiredUnread
			free.Store(1 << 20)
			r.restart(aging)
			if lost := r.topic.Queues()[0].Lost("g"); lost == 0 || lost != r.oldest() || counted != lost {
				r.t.Errorf("%s: the queue starts at %d, with %d counted and %d stored as lost", name, r.oldest(), counted, lost)
			}
		})
	}
}

func TestWhatIsRetainedGoesBeforeASendIsRejected(t *testing.T) {
	simulate(t, aging, func(r *rig) {
		r.commit("g", r.topic.Queues()[0], 0)
		r.fill()
		r.pass(2 * time.Hour)
		r.device.SetFaults(simdisk.Faults{Full: true})
		for range 40 {
			r.append(0, 5000)
			time.Sleep(time.Millisecond)
		}
		if oldest := r.oldest(); oldest < 20 || oldest > 65 {
			r.t.Errorf("to take 40 messages, the store has deleted %d", oldest)
		}
	})
}

func TestAWrongClockDeletesNothing(t *testing.T) {
	for _, event := range []string{"step", "restart", "reboot", "rebuild"} {
		simulate(t, aging, func(r *rig) {
			r.fill()
			r.pass(0)
			if event != "step" {
				must(r.t, r.Close())
			}
			r.host.Skew(fourDays)
			switch event {
			case "reboot":
				r.host.Reboot()
			case "rebuild":
				must(r.t, r.process.RemoveAll(checkpointPath(r.dir)))
			}
			if event != "step" {
				r.open(aging)
			}
			r.append(0, 1)
			r.pass(30 * time.Minute)
			r.pass(0)
			if r.oldest() != 0 {
				r.t.Errorf("after a %s, %d young messages have expired", event, r.oldest())
			}
			r.host.Skew(0)
			r.pass(31 * time.Minute)
			if r.oldest() == 0 {
				r.t.Errorf("after a %s, nothing expires in time", event)
			}
		})
	}
}

func TestABootUnderAWrongClockLeavesNothingWrong(t *testing.T) {
	simulate(t, aging, func(r *rig) {
		ctx := r.t.Context()
		send := func() (storeTime int64) {
			r.pass(time.Second)
			receipt, err := r.topic.Queues()[0].Submit(ctx, []record.Message{{Properties: record.AppendLabels(nil, "", []string{"key"})}})
			must(r.t, err)
			must(r.t, r.Await(ctx, receipt))
			return r.LastStoreTime()
		}
		first := send()
		r.host.Skew(fourDays)
		r.host.Reboot()
		r.restart(aging)
		send()
		inAWeek := r.host.True().Add(7 * 24 * time.Hour).UnixMilli()
		absolute := record.AppendProperty(nil, "TIMER_DELIVER_MS", strconv.FormatInt(inAWeek, 10))
		_, err := r.topic.Queues()[1].Schedule(ctx, &record.Message{Properties: absolute}, inAWeek)
		must(r.t, err)
		delayed, err := r.topic.Queues()[1].Schedule(ctx, &record.Message{}, r.Now().Add(time.Minute).UnixMilli())
		must(r.t, err)
		half, err := r.topic.Queues()[1].Prepare(ctx, &record.Message{}, r.Now().Add(time.Minute).UnixMilli())
		must(r.t, err)

		r.host.Skew(0)
		r.restart(aging)
		third, fourth := send(), send()
		if fourth != r.host.True().UnixMilli() {
			r.t.Fatalf("a message is dated %v at %v", time.UnixMilli(fourth), r.host.True())
		}
		for _, rebuilt := range []bool{false, true} {
			must(r.t, r.Close())
			if rebuilt {
				must(r.t, r.process.RemoveAll(checkpointPath(r.dir)))
			}
			r.open(aging)
			for at, want := range map[int64]int64{first: 0, first + 1: 1, third: 2, third + 1: 3, fourth: 3, fourth + 1: 4} {
				if got, err := r.topic.Queues()[0].Search(ctx, at); got != want || err != nil {
					r.t.Errorf("%d ms after the first message: got offset %d, %v; want %d", at-first, got, err, want)
				}
			}
			var found Records
			must(r.t, r.topic.Query(ctx, KeyQuery{Key: "key", From: third, To: fourth}, &found))
			if len(found.List) != 2 {
				r.t.Errorf("the key finds %d of the last two messages", len(found.List))
			}
			found.Release()
		}

		r.pass(2 * time.Minute)
		deliveries, _, err := r.Timers().DeliverDue(ctx, r.Now().UnixMilli())
		must(r.t, err)
		_, next, _ := r.Timers().DeliverDue(ctx, r.Now().UnixMilli())
		overdue := r.Transactions().Overdue(r.Now().UnixMilli())
		if len(deliveries) != 1 || deliveries[0].Handle != delayed.LogOffset || next != inAWeek || len(overdue) != 1 || overdue[0] != half.LogOffset {
			r.t.Errorf("got the deliveries %v, the next at %v, and the checks %v", deliveries, time.UnixMilli(next), overdue)
		}
	})
}

func TestAStoreWithoutItsCheckpointGoesByTheClockThatIsRight(t *testing.T) {
	simulate(t, aging, func(r *rig) {
		r.fill()
		r.host.Skew(fourDays)
		r.host.Reboot()
		r.restart(aging)
		r.append(0, 1)
		must(r.t, r.Close())
		must(r.t, r.process.RemoveAll(checkpointPath(r.dir)))
		r.host.Skew(0)
		r.open(aging)
		r.pass(0)
		if !r.Now().Equal(r.host.True()) || r.oldest() != 0 {
			r.t.Errorf("at %v the store's time is %v, and %d messages have expired", r.host.True(), r.Now(), r.oldest())
		}
	})
}
