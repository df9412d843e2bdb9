package broker_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/storage/record"
)

func withDedup(f *fixture) { f.config.DedupWindow = 10 * time.Minute }

func TestADuplicateGetsTheFirstResponse(t *testing.T) {
	eachFlushMode(t, func(t *testing.T, f *fixture) {
		responses := make([]sent, 8)
		var racing errgroup.Group
		for i := range responses {
			c := f.connect()
			racing.Go(func() (err error) {
				responses[i], err = c.trySend(message(queue, "a", "UNIQ_KEY=a"))
				return err
			})
		}
		must(t, racing.Wait())
		timer := message(queue, "timer", "UNIQ_KEY=timer TIMER_DELAY_SEC=3600")
		first := f.submit(timer)
		f.restart()
		// A producer's retry goes to another queue.
		responses = slices.Compact(append(responses, f.send(queueAt(2), "a", "UNIQ_KEY=a")))
		if len(responses) != 1 || f.submit(timer) != first {
			t.Errorf("got %+v", responses)
		}
		f.holds(queue, "a")
		f.holds(queueAt(2), "")
	}, withDedup)
}

func TestWhatIsNoDuplicate(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.send(queue, "a", "UNIQ_KEY=a KEYS=b")
		f.send(queue, "b", "UNIQ_KEY=b")
		f.sendEach("keyless keyless")
		f.send(queue, "namesake", "UNIQ_KEY=b")
		f.holds(queue, "a b keyless keyless namesake")
		for topic, want := range map[string]string{"other": "a", "%RETRY%g": "a a", "%DLQ%g": "a a"} {
			f.send(queueOf(topic), "a", "UNIQ_KEY=a")
			f.send(queueOf(topic), "a", "UNIQ_KEY=a")
			f.holds(queueOf(topic), want)
		}

		time.Sleep(f.config.DedupWindow - time.Second)
		f.send(queue, "b", "UNIQ_KEY=b")
		f.holds(queue, "a b keyless keyless namesake")
		time.Sleep(2 * time.Second)
		f.send(queue, "b", "UNIQ_KEY=b")
		f.holds(queue, "a b keyless keyless namesake b")
	}, withDedup)
}

func TestABatchIsADuplicateOnlyAsAWhole(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		send := func(first, second string) sent {
			return f.submit(batch(queue, entry(first, "UNIQ_KEY="+first), entry(second, "UNIQ_KEY="+second)))
		}
		if first := send("a", "b"); send("a", "b") != first || send("a", "c") == first {
			t.Error("the ids are wrong")
		}
		f.holds(queue, "a b a c")
	}, withDedup)
}

func TestOnlyATrueDuplicateIsDropped(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		send := func(text string, m record.Message) broker.SendRequest {
			m.Body, m.Properties = []byte("m"), properties(text+" UNIQ_KEY=k")
			return single(queue, m)
		}
		plain := func(text string) broker.SendRequest { return send(text, record.Message{}) }
		elsewhere := plain("__SHARDINGKEY=s")
		elsewhere.QueueID = 1
		seen := map[sent]int{}
		for i, r := range []broker.SendRequest{
			plain("a=1"), plain("a=2"), plain("a=1 b=2"),
			send("a=1", record.Message{Flag: 7}), send("a=1", record.Message{SysFlag: record.FlagCompressed}), send("a=1", record.Message{Reconsumed: 1}),
			plain("a=1 DELAY=18"), plain("a=1 DELAY=17"), plain("a=1 TIMER_DELAY_SEC=3600"), plain("a=1 PGROUP=p"), prepared(plain("a=1 PGROUP=p"), ""),
			plain("__SHARDINGKEY=s"), elsewhere,
		} {
			first := f.submit(r)
			if earlier, taken := seen[first]; taken {
				t.Errorf("send %d was taken for send %d", i, earlier)
			}
			seen[first] = i
			// A retry has a new time, and may come on a new connection with its properties in another order.
			m := &r.Messages[0]
			pairs := strings.Split(string(m.Properties), "\x02")
			slices.Reverse(pairs)
			m.BornTime, m.Properties = 1, record.Properties(strings.Join(pairs, "\x02"))
			if f.connect().produce("c", "p").submit(r) != first {
				t.Errorf("the retry of send %d was stored", i)
			}
		}
	}, withDedup)
}

func TestAMessageThatIsQueuedAgainIsNoDuplicate(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.send(queue, "m", "UNIQ_KEY=k")
		for round, want := range []string{"m m", "m m m"} {
			again := forward(f.await(queue, round+1)[round], queue, "")
			f.submit(again)
			f.submit(again) // This is its retry.
			f.holds(queue, want)
		}
	}, withDedup)
}

func TestAMessageThatWasRolledBackMayBeSentAgain(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		half := message(queue, "x", inGroupP+" UNIQ_KEY=x")
		first, repeated := f.submit(half), f.submit(half)
		f.end(verdict(first, record.FlagRolledBack))
		second := f.submit(half)
		f.end(verdict(second, record.FlagCommitted))
		if repeated != first || second == first || f.submit(half) != second {
			t.Errorf("got %+v, %+v and %+v", first, repeated, second)
		}
		f.holds(queue, "x")
	}, withDedup)
}

func TestADuplicateOfATransactionThatWasGivenUpIsThatTransaction(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		half, _ := f.runOutOfChecks("once", "UNIQ_KEY=k")
		same := message(queue, "once", inGroupP+" UNIQ_KEY=k")
		if again := f.submit(same); again.logOffset != half.logOffset {
			t.Errorf("the duplicate is at %d, and the first at %d", again.logOffset, half.logOffset)
		}
		f.end(verdict(half, record.FlagRolledBack))
		if f.submit(same).logOffset == half.logOffset {
			t.Error("a send after the rollback counts as a duplicate")
		}
	}, withDedup)
}

func TestSimilarKeysOfAnotherTopicHideNoDuplicate(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		// With nearly any seed of the store's, each of these keys has the hash of another of them in the other topics.
		sendAll := func(q broker.QueueName) (last sent) {
			for key := range 32 {
				last = f.send(q, "m", "UNIQ_KEY=kk"+string(rune('@'+key)))
			}
			return last
		}
		first := sendAll(queue)
		f.restart()
		for _, topic := range []string{"u", "v", "w", "x"} {
			sendAll(queueOf(topic))
		}
		if again := sendAll(queue); again != first || len(f.read(queue)) != 32 {
			t.Errorf("the queue has %d messages", len(f.read(queue)))
		}
	}, withDedup)
}
