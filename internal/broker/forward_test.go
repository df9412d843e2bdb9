package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// forward sends a delivered message on, with more properties.
func forward(r record.Record, to broker.QueueName, more string) broker.SendRequest {
	return single(to, record.Message{Body: r.Body(), Properties: slices.Concat(r.Properties(), properties(" "+more))})
}

func (f *fixture) lacks(r record.Record, names ...string) {
	f.t.Helper()
	for _, name := range names {
		if r.Properties().Get(name) != nil {
			f.t.Errorf("%s is still in %q", name, r.Properties())
		}
	}
}

func TestACommittedMessageThatIsSentOnArrivesAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.end(verdict(f.send(queue, "m", inGroupP+" CHECK_IMMUNITY_TIME_IN_SECONDS=9999 mine=x"), record.FlagCommitted))
		got, next := f.read(queue)[0], queueOf("next")
		if string(got.Properties().Get("TRAN_MSG")) != "true" {
			t.Errorf("clients would find no transaction id in %q", got.Properties())
		}
		f.submit(forward(got, next, ""))
		f.submit(prepared(forward(got, next, ""), "p"))
		f.submit(prepared(forward(got, next, "PGROUP=p"), "q"))
		f.submit(batch(next, record.Message{Body: got.Body(), Properties: got.Properties()}))
		f.holds(next, "m m m m")
		for _, r := range f.read(next) {
			f.lacks(r, "TRAN_MSG", "PGROUP", "CHECK_IMMUNITY_TIME_IN_SECONDS")
			if string(r.Properties().Get("mine")) != "x" {
				t.Errorf("got %q", r.Properties())
			}
		}

		anew := f.submit(prepared(forward(got, queue, "PGROUP=p"), "p"))
		f.holds(queue, "m")
		f.end(verdict(anew, record.FlagCommitted))
		f.holds(queue, "m m")
	})
}

func TestAnApplicationsOwnPropertiesAreNoSignOfAnEarlierDelivery(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		half := f.send(queue, "pending", inGroupP+" CLUSTER=eu PRODUCER_CLIENT_ID=mine FORWARD_TIMES=7")
		f.holds(queue, "")
		f.end(verdict(half, record.FlagCommitted))
		if p := f.read(queue)[0].Properties(); string(p.Get("PRODUCER_CLIENT_ID")) != "mine" || string(p.Get("FORWARD_TIMES")) != "7" {
			t.Errorf("got %q", p)
		}
	})
}

func TestADelayActsOnce(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		far := fmt.Sprint("TIMER_DELIVER_MS=", time.Now().Add(time.Hour).UnixMilli())
		asked := []string{"DELAY=1 " + far, "TIMER_DELAY_MS=1", "TIMER_DELAY_SEC=0 " + far}
		for _, text := range asked {
			f.send(queue, "new", text)
		}
		for i, r := range f.await(queue, len(asked)) {
			next := queueOf(fmt.Sprint("next", i))
			f.lacks(r, "DELAY", "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS")
			for _, more := range []string{"", "DELAY=2", "TIMER_DELAY_MS=3600000", far} {
				f.submit(forward(r, next, more))
			}
			f.holds(next, "new")
		}
	})
}

func TestARetryThatIsSentOnStartsAfresh(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		die := func(group string, logOffset int64) record.Record {
			f.deadLetter(group, logOffset)
			return f.read(queueOf("%DLQ%" + group))[0]
		}
		dead, next := die("g", f.send(queue, "m", "").logOffset), queueOf("next")
		forwarded := f.submit(forward(dead, next, "RECONSUME_TIME=9 MAX_RECONSUME_TIMES=1 REAL_TOPIC=x TIMER_OUT_MS=1")).logOffset
		f.lacks(f.read(next)[0], "RETRY_TOPIC", "ORIGIN_MESSAGE_ID", "RECONSUME_TIME", "MAX_RECONSUME_TIMES", "REAL_TOPIC", "TIMER_OUT_MS")
		if p := die("h", forwarded).Properties(); string(p.Get("RETRY_TOPIC")) != "next" || string(p.Get("ORIGIN_MESSAGE_ID")) != offsetID(forwarded) {
			t.Errorf("got %q", p)
		}
		// A group that consumes another's dead letters has retries of its own.
		if again := die("janitor", dead.LogOffset()); string(again.Properties().Get("RETRY_TOPIC")) != "%DLQ%g" || again.Reconsumed() != 1 {
			t.Errorf("got %q, after %d deliveries", again.Properties(), again.Reconsumed())
		}
	})
}
