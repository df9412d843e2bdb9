package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A backlog sums a group's progress and risks over all its queues.
type backlog struct {
	lag, overdue, lost int64
	conflict           bool
}

func (f *fixture) backlog(group string) (sum backlog) {
	progress, risks, err := f.broker.Groups.Progress(f.t.Context(), f.user, group, nil, readBuffers)
	must(f.t, err)
	lags := map[*store.Queue]int64{}
	for _, t := range progress {
		for _, q := range t.Queues {
			lags[q.Queue] = q.Lag()
		}
	}
	for _, r := range risks {
		lags[r.Queue] = r.Lag()
		sum.overdue, sum.lost, sum.conflict = sum.overdue+r.Overdue, sum.lost+r.Lost, sum.conflict || r.Conflict
	}
	for _, lag := range lags {
		sum.lag += lag
	}
	return sum
}

func (f *fixture) lags(group string, want backlog) {
	f.t.Helper()
	if got := f.backlog(group); got != want {
		f.t.Errorf("group %s has %+v, want %+v", group, got, want)
	}
}

// oldest is the first offset that queue 0 of t still has.
func (f *fixture) oldest() int64 {
	q, err := f.broker.Topics.Queue(f.user, []byte("t"), 0)
	must(f.t, err)
	oldest, _, err := q.Bounds(f.t.Context())
	must(f.t, err)
	return oldest
}

var expiringInAMinute = smallLog(0, time.Minute)

// age fills some segments, and lets them pass their retention age.
func (f *fixture) age(messages int) {
	f.sendMany(messages, strings.Repeat("x", 2000))
	time.Sleep(2 * time.Minute)
}

func TestLagShowsWhatAGroupKeepsFromExpiringAndWhatItLost(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.commit("g", 0)
		f.age(300)
		if got := f.backlog("g"); got.lag != 300 || got.overdue <= 250 || got.lost != 0 {
			t.Errorf("got %+v", got)
		}

		f.options.StrictRetention = true
		f.restart()
		f.age(0)
		lost := f.oldest()
		f.lags("g", backlog{lag: 300 - lost, lost: lost})
		if got := f.broker.Report().Lags[0].Queues[0].Lag(); lost <= 250 || got != 300-lost {
			t.Errorf("the report has a lag of %d, after the loss of %d", got, lost)
		}
		f.commit("g", 300)
		f.lags("g", backlog{lost: lost})
		if !f.log.has(`msg="deleted messages that were never consumed" group=g topic=t`) {
			t.Error("the loss is not logged")
		}
		f.reset(toEnd, 300)
		f.lags("g", backlog{})
	}, expiringInAMinute)
}

func TestLagCountsTheQueuesThatLeftTheRoute(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.commit("g", 0)
		f.send(queueAt(3), "b", "")
		f.putTopic("t", 2)
		f.lags("g", backlog{lag: 1})
	})
}

func TestATopicWithTheBrokersNameKeepsItsGroupsWhenItIsMadeAgain(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		own := queueOf(f.config.Name)
		f.send(own, "old", "")
		must(t, f.tryCommit(in("g", own), 1))
		f.deleteTopic(own.Topic)
		f.send(own, "new", "")
		f.lags("g", backlog{lag: 1})
	})
}

// redriveOneOfThree gives group g three dead letters, and puts the bookmark of uringmq redrive after the first.
func (f *fixture) redriveOneOfThree() {
	for range 3 {
		f.deadLetter("g", f.send(queue, "failed", "").logOffset)
	}
	must(f.t, f.tryCommit(in(record.RedriveGroup, deadLetters), 1))
}

var bookmarkToEnd = broker.ResetRequest{Group: record.RedriveGroup, Topic: deadLetters.Topic, QueueID: -1, Offset: -1, Time: -1}

func TestDeadLettersDoNotExpireUntilTheBookmarkHasPassedThem(t *testing.T) {
	for _, pass := range []func(*fixture){
		func(f *fixture) { must(f.t, f.tryCommit(in(record.RedriveGroup, deadLetters), 3)) },
		func(f *fixture) { f.reset(bookmarkToEnd, 3) },
	} {
		simulate(t, func(t *testing.T, f *fixture) {
			f.redriveOneOfThree()
			f.age(100)
			f.lags("g", backlog{lag: 2, overdue: 2})
			if lags := f.broker.Report().Lags; len(lags) > 0 {
				t.Errorf("the bookmark counts as a group: %+v", lags)
			}
			pass(f)
			f.eventually("the log expires", func() bool { return f.oldest() > 50 })
			f.lags("g", backlog{})
		}, expiringInAMinute)
	}
}

func TestAResetOfTheBookmarkClearsItsOwnersLosses(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.redriveOneOfThree()
		f.age(100)
		f.lags("g", backlog{lost: 2})
		f.reset(bookmarkToEnd, 3)
		f.lags("g", backlog{})
	}, expiringInAMinute, func(f *fixture) { f.options.StrictRetention = true })
}
