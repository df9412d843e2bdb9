package broker_test

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
)

// pullingRetries declares a push consumer that pulls, as its heartbeat does.
func pullingRetries() groups.Declaration {
	declared := consuming("CLUSTERING", "*")
	declared.Subscriptions = append(declared.Subscriptions, groups.Subscription{Topic: retryQueue.Topic, Expression: "*", Type: "TAG"})
	return declared
}

func TestRetriesFollowAGroupFromPullsToPop(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g","retryMaxTimes":2}`)
		f.putTopic("u", 1)
		puller := f.connect().join("puller", pullingRetries())
		f.send(retryQueue, "consumed", "RETRY_TOPIC=t")
		must(t, puller.tryCommit(in("g", retryQueue), 1))
		f.send(retryQueue, "orphan", "RETRY_TOPIC=gone")
		must(t, puller.tryRetry("g", f.send(queueOf("u"), "other", "").logOffset, 1, -1))
		must(t, puller.tryRetry("g", f.send(queue, "due", "").logOffset, 1, -1))
		must(t, puller.tryRetry("g", f.send(queue, "later", "").logOffset, 14, -1))
		puller.commit("g", 2)
		must(t, puller.tryCommit(in("g", queueOf("u")), 1))
		f.gets(f.poll(polling(9)), "", time.Minute) // They are the puller's while it is there.

		puller.close()
		due := f.receives(polling(9), "due#2")[0]
		if origin := due.Record.Properties().Get("RETRY_TOPIC"); string(origin) != "t" {
			t.Errorf("the retry is of topic %q", origin)
		}
		f.crash()
		f.gets(f.poll(polling(9)), "due#3", invisible)
		f.gets(f.poll(polling(9)), "", time.Minute)
		f.holds(deadLetters, "orphan due")
		if attempts := f.read(deadLetters)[1].Reconsumed(); attempts != 3 {
			t.Errorf("the dead letter has had %d deliveries", attempts)
		}

		time.Sleep(10 * time.Minute)
		f.ack(f.receives(polling(9), "later#2")...)
		other := popping(9)
		other.Topic = "u"
		f.receives(other, "other#2")
		f.startsAt(in("g", retryQueue), 5)
	})
}

func TestARetryBeyondTheGroupsLimitGetsOneAttemptUnderPop(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		retry := message(retryQueue, "a", "RETRY_TOPIC=t")
		retry.Messages[0].Reconsumed, retry.MaxRetries = 20, 30
		f.submit(retry)
		f.gets(f.poll(polling(9)), "a#21", 5*time.Second)
		f.gets(f.poll(polling(9)), "", time.Minute)
		f.holds(deadLetters, "a")
	})
}

func TestRetriesFollowAGroupFromPopToPulls(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendEach("a")
		f.ack(f.receives(popping(9), "a")...)
		for body := range strings.FieldsSeq("hidden acked failed new") {
			f.send(retryQueue, body, "RETRY_TOPIC=t")
		}
		list := f.receives(popping(3), "hidden acked failed")
		must(t, f.hide(list[0], 90*time.Second))
		f.ack(list[1])
		f.join("puller", pullingRetries())
		time.Sleep(20 * time.Second)
		f.holds(retryQueue, "")

		f.await(retryQueue, 2)
		f.holds(retryQueue, "failed new")
		f.crash()
		f.join("puller", pullingRetries())
		f.await(retryQueue, 3)
		f.holds(retryQueue, "failed new hidden")
		for i, r := range f.read(retryQueue) {
			if origin := r.Properties().Get("RETRY_TOPIC"); string(origin) != "t" || r.Reconsumed() != []int32{1, 0, 1}[i] {
				t.Errorf("%s is of topic %q, and has had %d deliveries", r.Body(), origin, r.Reconsumed())
			}
		}
	})
}

func TestARetryTopicThatIsMadeDuringAReceiveIsNoticed(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.send(retryQueue, "retry", "RETRY_TOPIC=t")
		var once sync.Once
		slow := broker.Deliveries{Reserve: func(int) error {
			once.Do(func() { time.Sleep(6 * time.Second) })
			return nil
		}}
		request := polling(9)
		err := f.session.Consumer.Receive(t.Context(), f.user, &request, &slow)
		if got := (received{slow.List, err}).String(); got != "retry" {
			t.Errorf("received %q", got)
		}
	})
}

func TestNoCrashDoublesADeadLetterUnderPop(t *testing.T) {
	for lastWrite := range int64(4) {
		simulate(t, func(t *testing.T, f *fixture) {
			f.putGroup(`{"groupName":"g","retryMaxTimes":0}`)
			f.putTopic(deadLetters.Topic, 1)
			const count = 8 // Their letters need several writes.
			for i := range count {
				f.send(queue, strings.Repeat(string(rune('a'+i)), 20<<10), "")
			}
			for len(f.receive(popping(count)).list) > 0 {
			}
			time.Sleep(invisible + time.Second)

			var writes atomic.Int64
			f.device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
				if c.Op == "write" && strings.Contains(c.Path, "commitlog") && !strings.Contains(c.Path, ".") && writes.Add(1) > lastWrite {
					return syscall.EIO
				}
				return nil
			}})
			f.receive(popping(count))
			time.Sleep(time.Second)
			f.device.SetFaults(simdisk.Faults{})
			f.crash()

			f.gets(f.poll(polling(count)), "", time.Minute)
			var got []byte
			for _, letter := range f.read(deadLetters) {
				got = append(got, letter.Body()[0])
			}
			if slices.Sort(got); string(got) != "abcdefgh" {
				t.Errorf("after %d writes the dead letters are %q", lastWrite, got)
			}
		}, smallLog(0, 0))
	}
}
