package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func newDedupFixture(t *testing.T, mode flush.Mode, window time.Duration) *fixture {
	f := newFixture(t, store.Options{Flush: mode})
	f.config.DedupWindow = window
	f.restart()
	return f
}

func TestARepeatedSendGetsItsFirstAnswer(t *testing.T) {
	for _, mode := range flush.Modes {
		f := newDedupFixture(t, mode, time.Hour)
		answers := make([]client.Sent, 8)
		var racing errgroup.Group
		for i := range answers {
			conn := f.dial(f.at.Broker)
			racing.Go(func() (err error) {
				answers[i], err = conn.Send(t.Context(), queue, properties("UNIQ_KEY=a"), []byte("a"))
				return err
			})
		}
		must(t, racing.Wait())
		timer := f.sendWith(queue, "timer", "UNIQ_KEY=timer TIMER_DELAY_SEC=3600")
		f.restart()
		// A producer's retry goes to another queue.
		if answers = slices.Compact(append(answers, f.sendWith(client.Queue{Topic: "t", ID: 2}, "a", "UNIQ_KEY=a"))); len(answers) != 1 ||
			f.sendWith(queue, "timer", "UNIQ_KEY=timer TIMER_DELAY_SEC=3600") != timer {
			t.Errorf("got %+v", answers)
		}
		f.holds(queue, "a")
		f.holds(client.Queue{Topic: "t", ID: 2}, "")
	}
}

func TestWhatIsNoDuplicate(t *testing.T) {
	f := newDedupFixture(t, flush.Sync, time.Hour)
	f.sendWith(queue, "a", "UNIQ_KEY=a KEYS=b")
	f.sendWith(queue, "b", "UNIQ_KEY=b")
	f.sendWith(queue, "keyless", "")
	f.sendWith(queue, "keyless", "")
	f.sendWith(queue, "namesake", "UNIQ_KEY=b")
	f.holds(queue, "a b keyless keyless namesake")
	for _, topic := range []string{"other", "%RETRY%g", "%DLQ%g"} {
		q, want := client.Queue{Topic: topic}, "a"
		f.sendWith(q, "a", "UNIQ_KEY=a")
		if f.sendWith(q, "a", "UNIQ_KEY=a"); topic != "other" {
			want = "a a"
		}
		f.holds(q, want)
	}

	f.config.DedupWindow = time.Millisecond
	f.restart()
	f.sendWith(queue, "b", "UNIQ_KEY=b")
	f.holds(queue, "a b keyless keyless namesake b")
}

func TestABatchIsADuplicateOnlyAsAWhole(t *testing.T) {
	f := newDedupFixture(t, flush.Sync, time.Hour)
	send := func(keys string) string {
		var body []byte
		for key := range strings.FieldsSeq(keys) {
			body = append(body, batchEntry(0, key, "UNIQ_KEY\x01"+key)...)
		}
		return string(f.do(batchRequest(body)).Field("msgId"))
	}
	if first := send("a b"); send("a b") != first || send("a c") == first {
		t.Error("the ids are wrong")
	}
	f.holds(queue, "a b a c")
}

func TestAMessageThatWasRolledBackMayBeSentAgain(t *testing.T) {
	f := newDedupFixture(t, flush.Sync, time.Hour)
	send := func() client.Sent { return f.sendWith(queue, "x", "TRAN_MSG=true PGROUP=p UNIQ_KEY=x") }
	first := send()
	repeated := send()
	f.do(verdict(first, record.FlagRolledBack))
	second := send()
	f.do(verdict(second, record.FlagCommitted))
	if repeated != first || second == first || send() != second {
		t.Errorf("got %+v, %+v and %+v", first, repeated, second)
	}
	f.holds(queue, "x")
}
