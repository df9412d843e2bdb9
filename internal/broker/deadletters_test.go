package broker_test

import (
	"testing"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/explain"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// countsDeadLetters checks those of group g, in both the metrics and the console.
func (f *fixture) countsDeadLetters(want int64) {
	f.t.Helper()
	report, shown := f.broker.Report(), int64(-1)
	for _, g := range f.broker.Inventory().Groups {
		if g.Name == "g" {
			shown = *g.DeadLetters
		}
	}
	if metric := report.DeadLetters()["g"]; metric != want || shown != want {
		f.t.Errorf("the metrics count %d dead letters and the console %d, want %d", metric, shown, want)
	}
}

func (f *fixture) markRedriven(topic string, offset int64) error {
	receipt, err := f.broker.Messages.MarkRedriven(f.t.Context(), auth.Root, topic, 0, offset)
	if err != nil {
		return err
	}
	return f.broker.Await(f.t.Context(), receipt)
}

func TestDeadLettersThatAGroupHasReadDoNotCount(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g"}`)
		f.redriveOneOfThree()
		f.countsDeadLetters(2)
		must(t, f.tryCommit(in("handler", deadLetters), 2))
		f.countsDeadLetters(1)
	})
}

func TestALetterThatIsRedrivenOutOfTurnDoesNotCount(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g"}`)
		f.redriveOneOfThree()
		f.deadLetter("g", f.send(queue, "failed", "KEYS=k").logOffset)
		f.commit("g", 4)
		for range 2 {
			must(t, f.markRedriven(deadLetters.Topic, 3))
			f.countsDeadLetters(2)
		}
		f.explains("k", explain.DeadLettered, "has been redriven since")
		f.crash()
		f.countsDeadLetters(2)
		f.drainAtOnce()
		f.leaves("dead-letters:%DLQ%g:g=2")

		must(t, f.tryCommit(in(record.RedriveGroup, deadLetters), 4))
		f.countsDeadLetters(0)
		must(t, f.tryCommit(in(record.RedriveGroup, deadLetters), 0))
		f.countsDeadLetters(3)
		f.rejects(f.markRedriven(deadLetters.Topic, 4), errs.OutOfRange, "no offset 4")
		f.rejects(f.markRedriven(queue.Topic, 0), errs.Forbidden, "no dead letters")
	})
}

func TestTheMarkOfALetterThatHasExpiredIsDropped(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.redriveOneOfThree()
		must(t, f.markRedriven(deadLetters.Topic, 2))
		f.reset(bookmarkToEnd, 3)
		f.age(100)
		f.eventually("the log expires", func() bool { return f.oldest() > 50 })
		f.deadLetter("g", f.send(queue, "failed", "").logOffset)
		must(t, f.markRedriven(deadLetters.Topic, 3))
		if marks, err := f.broker.Topics.Redriven(auth.Root, deadLetters.Topic); err != nil || len(marks[0]) != 1 || marks[0][0] != 3 {
			t.Errorf("the marks are %v (%v)", marks, err)
		}
	}, expiringInAMinute)
}
