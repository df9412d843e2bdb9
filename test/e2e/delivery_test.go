package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// These show that each feature works over the wire. Its rules are tested on the core, in internal/broker.

func TestATimerIsDelivered(t *testing.T) {
	f := newFixture(t, store.Options{})
	due := time.Now().Add(20 * time.Millisecond).UnixMilli()
	far := f.sendWith(queue, "far", "TIMER_DELAY_SEC=31000000")
	f.sendWith(queue, "soon", fmt.Sprint("TIMER_DELIVER_MS=", due))
	if got := f.await(queue, 1); bodies(got) != "soon" || got[0].StoreTime() < due {
		t.Errorf("got %q at %d for %d", bodies(got), got[0].StoreTime(), due)
	}
	f.rejects(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(far)), wire.SystemError, "no message starts")
	f.rejects(queue.SendRequest(properties("TIMER_DEL_UNIQKEY=k"), []byte("-")), wire.IllegalMessage, "cannot cancel")
}

func TestTheSkewOfAClockThatIsIgnoredIsShown(t *testing.T) {
	host := clocktest.New()
	f := newFixture(t, store.Options{Clock: host})
	f.send("", "m")
	for _, skew := range []time.Duration{96 * time.Hour, -96 * time.Hour, 0} {
		host.Skew(skew)
		f.restart()
		f.shows(fmt.Sprintf(`uringmq_clock_skew_seconds{.*} %.0f`, skew.Seconds()))
	}
}

// Earlier releases left the properties of a delay in the message that they delivered.
func TestADelayInAnOlderStoreActsOnce(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.seed(func(s *store.Store) {
		q := firstQueue(s, "t")
		_, err := q.Submit(t.Context(), []record.Message{{Body: []byte("delivered"), Settles: 1, Properties: properties("DELAY=2 TIMER_DEL_UNIQKEY=k")}})
		must(t, err)
		_, err = q.Schedule(t.Context(), &record.Message{Body: []byte("pending"), Properties: properties("TIMER_DELAY_SEC=3600")}, 1)
		must(t, err)
	})
	far := fmt.Sprint("TIMER_DELIVER_MS=", time.Now().Add(time.Hour).UnixMilli())
	for i, r := range f.await(queue, 2) {
		next := client.Queue{Topic: fmt.Sprint("next", i)}
		f.lacks(r, "DELAY", "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS")
		for _, more := range []string{"", "DELAY=18", "TIMER_DELAY_MS=3600000", far} {
			f.do(forward(r, next, more))
		}
		f.holds(next, string(r.Body()))
	}
}

func TestAMessageIsRetriedAndThenADeadLetter(t *testing.T) {
	f := newFixture(t, store.Options{}, func(f *fixture) {
		var err error
		f.config.DelayLevels, err = timers.ParseLevels("1h 1h 1ms")
		must(t, err)
	})
	retry, dead := client.Queue{Topic: "%RETRY%g"}, client.Queue{Topic: "%DLQ%g"}
	sent, back := f.send("", "poison"), request(wire.SendMessageBack, "", "group", "g", "delayLevel", "0", "maxReconsumeTimes", "1")
	f.do(with(back, "offset", handleOf(sent)))
	f.do(with(back, "offset", fmt.Sprint(f.await(retry, 1)[0].LogOffset())))
	f.do(with(retry.SendRequest(properties("DELAY=1"), []byte("spent")), "j", "3", "l", "2"))
	if got := f.await(dead, 2); bodies(got) != "poison spent" || string(got[0].Properties().Get("ORIGIN_MESSAGE_ID")) != sent.ID {
		t.Errorf("got %q", got)
	}
	f.do(with(back, "offset", handleOf(sent), "delayLevel", "1"))
	f.shows(`rocketmq_timing_messages{.*topic="%RETRY%g".*} 1`)
}

func TestAVerdictNamesItsTransaction(t *testing.T) {
	f := newFixture(t, store.Options{})
	undone, kept := f.sendWith(queue, "undone", "TRAN_MSG=true PGROUP=p"), f.sendWith(queue, "kept", "TRAN_MSG=true PGROUP=p UNIQ_KEY=k")
	commit := verdict(kept, record.FlagCommitted)
	f.rejects(with(commit, "producerGroup", "other"), wire.SystemError, "another producer group")
	f.rejects(with(commit, "msgId", "other"), wire.SystemError, "or message id")
	f.rejects(verdict(kept, 4), wire.BadParameter, "must be 8, 12 or 0")
	f.do(with(commit, "msgId", "k"))
	f.do(verdict(undone, record.FlagRolledBack))
	f.rejects(commit, wire.SystemError, "no undecided transaction")
	f.holds(queue, "kept")
}

func TestATransactionIsCheckedGivenUpAndResumed(t *testing.T) {
	f := newFixture(t, store.Options{}, func(f *fixture) {
		f.config.Transactions = transactions.Config{Interval: 20 * time.Millisecond, MaxChecks: 1}
	})
	p, givenUpQueue := f.producer("c", "p"), client.Queue{Topic: topics.Undecided}
	half := p.sendWith(queue, "silent", "TRAN_MSG=true PGROUP=p UNIQ_KEY=k")
	check := <-p.Notices
	asked, _ := record.ParseAll(check.Body)
	if check.Code != wire.CheckTransaction || string(check.Field("commitLogOffset")) != handleOf(half) || string(check.Field("transactionId")) != "k" || bodies(asked) != "silent" {
		t.Fatalf("the check is %+v", check)
	}
	// The check counts only once the producer has sent something after it.
	f.shows(`uringmq_transactions_unreachable{.*} 1`)
	p.do(verdict(half, 0))
	givenUp := f.await(givenUpQueue, 1)[0]
	f.shows(`uringmq_transactions_given_up_total{.*} 1`, `uringmq_transactions_awaiting_redrive{.*} 1`, `uringmq_transactions_unreachable{.*} 0`)

	// A stock client can send it on by hand, and it is no half message then.
	consumed := f.pullAs("GO", 317, topics.Undecided)
	f.do(with(queue.SendRequest(consumed.Properties(), consumed.Body()), "a", "p", "f", "4", "e", "1"))
	f.holds(client.Queue{Topic: "t", ID: 1}, "silent")

	resume := request(wire.ResumeTransaction, "", "msgId", string(record.AppendOffsetID(nil, givenUp.StoreHost(), givenUp.LogOffset())))
	for _, decided := range []string{"false", "true"} {
		if response := f.do(resume); !response.Is("decided", decided) {
			t.Errorf("got %q", response.Fields)
		}
		_, err := f.RoundTrip(t.Context(), verdict(half, record.FlagCommitted)) // The second is too late.
		must(t, err)
	}
	f.holds(queue, "silent")
}

func TestADuplicateGetsTheFirstResponse(t *testing.T) {
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.DedupWindow = time.Hour })
	first := f.sendWith(queue, "a", "UNIQ_KEY=a")
	if again := f.sendWith(client.Queue{Topic: "t", ID: 2}, "a", "UNIQ_KEY=a"); again != first {
		t.Errorf("got %+v, and at first %+v", again, first)
	}
	batch := batchRequest(slices.Concat(batchEntry(0, "b", "UNIQ_KEY\x01b"), batchEntry(0, "c", "UNIQ_KEY\x01c")))
	if ids, again := string(f.do(batch).Field("msgId")), string(f.do(batch).Field("msgId")); again != ids {
		t.Errorf("got the ids %s, and at first %s", again, ids)
	}
	f.holds(queue, "a b c")
}

func TestTheRoutesOfABrokerThatIsNotWritableLeaveRetriesWritable(t *testing.T) {
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.Permission = topics.PermRead })
	f.rejects(queue.SendRequest(nil, []byte("b")), wire.NoPermission, "see its --permission")
	f.sendWith(client.Queue{Topic: "%RETRY%g"}, "again", "")
	names := f.on(f.at.Namesrv)
	for topic, perm := range map[string]string{"t": `"perm":4`, "%RETRY%g": `"perm":6`} {
		names.responds(request(wire.GetRoute, "", "topic", topic), perm)
	}
}

func TestTheGoClientHearsNothingOfASendBackThatFailed(t *testing.T) {
	f := newFixture(t, store.Options{})
	socket := f.socket()
	_, err := socket.Write(bytes.Replace(request(wire.SendMessageBack, "", "group", "g", "offset", "1").Encode(nil), []byte(`"version":479`), []byte(`"version":317`), 1))
	must(t, errors.Join(err, socket.CloseWrite()))
	if response, err := io.ReadAll(socket); len(response) > 0 || err != nil {
		t.Errorf("got %q, %v", response, err)
	}
}

func TestSegmentsTooSmallForAPendingMessageAreRejected(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.sendWith(queue, strings.Repeat("x", 100_000), "DELAY=18")
	must(t, f.stop())
	if _, err := store.Open(f.config.Dir, store.Options{SegmentSize: 128 << 10}); err == nil || !strings.Contains(err.Error(), "need a segment size of 216 KiB") {
		t.Errorf("got %v", err)
	}
}

func TestAReplyThatIsSentOnIsNoReply(t *testing.T) {
	f := newFixture(t, store.Options{})
	requester := f.producer("requester", "p")
	reply := queue.SendRequest(properties("MSG_TYPE=reply REPLY_TO_CLIENT=requester CORRELATION_ID=1"), []byte("response"))
	reply.Code, reply.Flag = wire.SendReplyV2, wire.FlagOneWay
	f.do(reply)
	// Clients choose the request's code by MSG_TYPE, and a reply is not stored.
	if p := record.Properties((<-requester.Notices).Field("properties")); p.Get("MSG_TYPE") != nil || string(p.Get("CORRELATION_ID")) != "1" {
		t.Errorf("got %q", p)
	}
}
