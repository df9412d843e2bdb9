package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// forward sends a delivered message on, with more properties.
func forward(r record.Record, to client.Queue, more string) client.Request {
	return to.SendRequest(slices.Concat(r.Properties(), properties(" "+more)), r.Body())
}

func (f *fixture) lacks(r record.Record, names ...string) {
	f.t.Helper()
	for _, name := range names {
		if r.Properties().Get(name) != nil {
			f.t.Errorf("%s is still in %q", name, r.Properties())
		}
	}
}

// seed stores records as an earlier release left them, with no broker in between.
func (f *fixture) seed(fill func(*store.Store)) {
	f.Close()
	must(f.t, f.stop())
	s, err := store.Open(f.config.Dir, f.config.Store)
	must(f.t, err)
	fill(s)
	must(f.t, s.Close())
	f.start()
}

func firstQueue(s *store.Store, topic string) *store.Queue {
	all := s.Topics()
	return all[slices.IndexFunc(all, func(t *store.Topic) bool { return t.Name() == topic })].Queues()[0]
}

func TestACommittedMessageThatIsSentOnArrivesAtOnce(t *testing.T) {
	f, next := newFixture(t, store.Options{}), client.Queue{Topic: "next"}
	f.do(verdict(f.sendWith(queue, "m", "TRAN_MSG=true PGROUP=p CHECK_IMMUNITY_TIME_IN_SECONDS=9999 mine=x"), record.FlagCommitted))
	got := f.await(queue, 1)[0]
	if string(got.Properties().Get("TRAN_MSG")) != "true" {
		t.Errorf("clients would find no transaction id in %q", got.Properties())
	}
	f.do(forward(got, next, ""))
	f.do(with(forward(got, next, ""), "a", "p", "f", "4")) // as Apache's clients do it, here from the same group
	f.do(with(forward(got, next, "PGROUP=p"), "a", "q", "f", "4"))
	f.do(with(batchRequest(batchEntry(0, "m", string(got.Properties()))), "b", "next"))
	f.holds(next, "m m m m")
	for _, r := range f.await(next, 0) {
		if f.lacks(r, "TRAN_MSG", "PGROUP", "CHECK_IMMUNITY_TIME_IN_SECONDS"); string(r.Properties().Get("mine")) != "x" {
			t.Errorf("got %q", r.Properties())
		}
	}

	anew := f.do(with(forward(got, queue, "PGROUP=p"), "a", "p", "f", "4"))
	f.holds(queue, "m")
	f.do(verdict(client.Sent{ID: string(anew.Field("msgId"))}, record.FlagCommitted))
	f.holds(queue, "m m")
}

func TestADelayActsOnce(t *testing.T) {
	f := newFixture(t, store.Options{})
	var err error
	f.config.DelayLevels, err = timers.ParseLevels("1ms 1h")
	must(t, err)
	far := fmt.Sprint("TIMER_DELIVER_MS=", time.Now().Add(time.Hour).UnixMilli())
	f.seed(func(s *store.Store) {
		q := firstQueue(s, "t")
		_, err := q.Submit(t.Context(), []record.Message{{Body: []byte("delivered"), Settles: 1, Properties: properties("DELAY=2 TIMER_DEL_UNIQKEY=k")}})
		must(t, err)
		_, err = q.Schedule(t.Context(), &record.Message{Body: []byte("held"), Properties: properties("TIMER_DELAY_SEC=3600")}, 1)
		must(t, err)
	})
	asked := []string{"DELAY=1 " + far, "TIMER_DELAY_MS=1", "TIMER_DELAY_SEC=0 " + far}
	for _, text := range asked {
		f.sendWith(queue, "new", text)
	}
	for i, r := range f.await(queue, len(asked)+2) {
		next := client.Queue{Topic: fmt.Sprint("next", i)}
		f.lacks(r, "DELAY", "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS")
		for _, more := range []string{"", "DELAY=2", "TIMER_DELAY_MS=3600000", far} {
			f.do(forward(r, next, more))
		}
		f.holds(next, string(r.Body()))
	}
}

func TestARetryThatIsSentOnStartsAfresh(t *testing.T) {
	f, next := newFixture(t, store.Options{}), client.Queue{Topic: "next"}
	die := func(group string, r record.Record) record.Record {
		f.do(request(wire.SendMessageBack, "", "group", group, "offset", fmt.Sprint(r.LogOffset()), "delayLevel", "-1"))
		return f.await(client.Queue{Topic: "%DLQ%" + group}, 1)[0]
	}
	f.sendWith(queue, "m", "")
	dead := die("g", f.await(queue, 1)[0])
	id := f.do(forward(dead, next, "RECONSUME_TIME=9 MAX_RECONSUME_TIMES=1 REAL_TOPIC=x TIMER_OUT_MS=1")).Field("msgId")
	sent := f.await(next, 1)[0]
	f.lacks(sent, "RETRY_TOPIC", "ORIGIN_MESSAGE_ID", "RECONSUME_TIME", "MAX_RECONSUME_TIMES", "REAL_TOPIC", "TIMER_OUT_MS")
	if p := die("h", sent).Properties(); string(p.Get("RETRY_TOPIC")) != "next" || string(p.Get("ORIGIN_MESSAGE_ID")) != string(id) {
		t.Errorf("got %q", p)
	}
	// A group that consumes another's dead letters has retries of its own.
	if again := die("janitor", dead); string(again.Properties().Get("RETRY_TOPIC")) != "%DLQ%g" || again.Reconsumed() != 1 {
		t.Errorf("got %q, after %d deliveries", again.Properties(), again.Reconsumed())
	}
}

func TestCancellingATimerIsRefused(t *testing.T) {
	f := newFixture(t, store.Options{})
	const cancel = "TIMER_DEL_UNIQKEY=k"
	f.refuses(queue.SendRequest(properties(cancel+" TIMER_DELAY_SEC=3600"), []byte("-")), wire.IllegalMessage, "cannot cancel")
	f.refuses(queue.SendRequest(properties(cancel), []byte("-")), wire.IllegalMessage, "cannot cancel")
	f.refuses(batchRequest(batchEntry(0, "-", string(properties(cancel)))), wire.IllegalMessage, "cannot cancel")
	f.holds(queue, "")
}

func TestOnlyATrueRepeatIsDropped(t *testing.T) {
	f := newDedupFixture(t, flush.Sync, time.Hour)
	send := func(text string, fields ...string) client.Request {
		return with(queue.SendRequest(properties(text+" UNIQ_KEY=k"), []byte("m")), fields...)
	}
	ids := map[string]int{}
	for i, r := range []client.Request{
		send("a=1"), send("a=2"), send("a=1 b=2"), send("a=1", "h", "7"), send("a=1", "f", "1"), send("a=1", "j", "1"),
		send("a=1 DELAY=18"), send("a=1 DELAY=17"), send("a=1 TIMER_DELAY_SEC=3600"), send("a=1 PGROUP=p"), send("a=1 PGROUP=p", "f", "4"),
		send("__SHARDINGKEY=s"), send("__SHARDINGKEY=s", "e", "1"),
	} {
		id := string(f.do(r).Field("msgId"))
		if earlier, taken := ids[id]; taken {
			t.Errorf("send %d was taken for send %d", i, earlier)
		}
		ids[id] = i
		// A retry has a new time, and may come on a new connection with its properties in another order.
		pairs := strings.Split(r.Fields["i"], "\x02")
		slices.Reverse(pairs)
		if again := f.producer("c", "p").do(with(r, "g", "1", "i", strings.Join(pairs, "\x02"))); string(again.Field("msgId")) != id {
			t.Errorf("the retry of send %d was stored", i)
		}
	}
}

func TestAMessageThatIsQueuedAgainIsNoRepeat(t *testing.T) {
	f := newDedupFixture(t, flush.Sync, time.Hour)
	f.sendWith(queue, "m", "UNIQ_KEY=k")
	for round, want := range []string{"m m", "m m m"} {
		again := forward(f.pull(queue.PullRequest(int64(round), 1, "*", 0)).Records[0], queue, "")
		f.do(again)
		f.do(again) // its retry
		if f.holds(queue, want); t.Failed() {
			return
		}
	}
}

func TestAReplyThatIsSentOnIsNoReply(t *testing.T) {
	f := newFixture(t, store.Options{})
	requester := f.producer("requester", "p")
	reply := queue.SendRequest(properties("MSG_TYPE=reply REPLY_TO_CLIENT=requester CORRELATION_ID=1"), []byte("answer"))
	reply.Code, reply.Flag = wire.SendReplyV2, wire.FlagOneWay
	f.do(reply)
	// Clients choose the request's code by MSG_TYPE, and a reply is not stored.
	if p := record.Properties((<-requester.Notices).Field("properties")); p.Get("MSG_TYPE") != nil || string(p.Get("CORRELATION_ID")) != "1" {
		t.Errorf("got %q", p)
	}
}
