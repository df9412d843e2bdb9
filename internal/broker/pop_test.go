package broker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const invisible = 30 * time.Second

var inT = broker.GroupTopic{Group: "g", Topic: "t"}

// popping asks for up to count messages of t for group g, and does not wait.
func popping(count int) broker.ReceiveRequest {
	return broker.ReceiveRequest{Group: "g", Topic: "t", QueueID: -1, Limits: store.ReadLimits{Count: count}, Invisible: invisible}
}

func polling(count int) broker.ReceiveRequest {
	r := popping(count)
	r.MaxWait = time.Minute
	return r
}

type received struct {
	list []broker.Delivery
	err  error
}

// String gives each body, with its attempt unless that is the first.
func (r received) String() string {
	if r.err != nil {
		return r.err.Error()
	}
	var all []string
	for _, d := range r.list {
		all = append(all, strings.TrimSuffix(fmt.Sprintf("%s#%d", d.Record.Body(), d.Attempt), "#1"))
	}
	return strings.Join(all, " ")
}

func (c *client) receive(r broker.ReceiveRequest) received {
	var out broker.Deliveries
	err := c.session.Consumer.Receive(c.f.t.Context(), c.user, &r, &out)
	return received{out.List, err}
}

func (c *client) receives(r broker.ReceiveRequest, want string) []broker.Delivery {
	c.f.t.Helper()
	got := c.receive(r)
	if got.String() != want {
		c.f.t.Fatalf("received %.200q, want %q", got, want)
	}
	return got.list
}

// poll returns once the receive waits.
func (c *client) poll(r broker.ReceiveRequest) <-chan received {
	c.f.t.Helper()
	result := make(chan received, 1)
	go func() { result <- c.receive(r) }()
	time.Sleep(time.Second)
	synctest.Wait()
	if len(result) > 0 {
		c.f.t.Fatalf("the receive did not wait: %v", <-result)
	}
	return result
}

func (f *fixture) gets(result <-chan received, want string, within time.Duration) []broker.Delivery {
	f.t.Helper()
	began := time.Now()
	got := <-result
	if got.String() != want || time.Since(began) > within {
		f.t.Fatalf("received %q after %v, want %q within %v", got, time.Since(began), want, within)
	}
	return got.list
}

func (c *client) tryAck(d broker.Delivery) error {
	return c.acknowledged(c.session.Consumer.Ack(c.begin(), c.user, inT, d.Handle))
}

func (c *client) ack(list ...broker.Delivery) {
	c.f.t.Helper()
	for _, d := range list {
		must(c.f.t, c.tryAck(d))
	}
}

func (c *client) hide(d broker.Delivery, time time.Duration) error {
	_, receipt, err := c.session.Consumer.ChangeInvisible(c.begin(), c.user, inT, d.Handle, time)
	return c.acknowledged(receipt, err)
}

// hasLeft checks group g's messages in t: how many are left, how many of those are in flight, and its offset in queue 0.
func (f *fixture) hasLeft(want string) {
	f.t.Helper()
	progress, _, err := f.broker.Groups.Progress(f.t.Context(), auth.Root, "g", []string{"t"}, readBuffers)
	must(f.t, err)
	q := progress[0].Queues[0]
	if got := fmt.Sprintf("%d left, %d in flight, at %d", q.Lag(), q.InFlight(), q.Committed); got != want {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

func TestPopGivesAMessageOutAgainUntilItIsAcknowledged(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendEach("a b c d")
		first := f.receives(popping(3), "a b c")
		f.ack(first[1], first[1])
		f.hasLeft("3 left, 2 in flight, at 0")
		f.ack(f.connect().receives(popping(9), "d")...)
		time.Sleep(invisible - time.Second)
		f.receives(popping(9), "")
		must(t, f.hide(first[0], 5*time.Second))
		must(t, f.hide(first[2], time.Hour))
		again := f.gets(f.poll(polling(9)), "a#2", 5*time.Second)
		f.rejects(f.tryAck(first[0]), errs.StaleHandle, "given out again")
		f.rejects(f.hide(first[0], time.Second), errs.StaleHandle, "given out again")
		f.ack(again[0])
		f.hasLeft("1 left, 1 in flight, at 2")
		time.Sleep(2 * time.Hour)
		f.ack(first[2]) // Nobody else has had it since.
		f.rejects(f.hide(first[2], time.Second), errs.StaleHandle, "done with")
		f.receives(popping(9), "")
		f.hasLeft("0 left, 0 in flight, at 4")
	})
}

func TestPopStateSurvivesACrash(t *testing.T) {
	for name, interrupt := range map[string]func(*fixture){"crash": (*fixture).crash, "restart": (*fixture).restart} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.sendEach("a b c d e")
				list := f.receives(popping(4), "a b c d")
				f.ack(list[0], list[2])
				must(t, f.hide(list[3], time.Hour))
				interrupt(f)
				f.hasLeft("3 left, 2 in flight, at 1")
				f.ack(f.receives(popping(9), "e")...)
				f.gets(f.poll(polling(9)), "b#2", invisible)
				interrupt(f)
				f.ack(list[3])
				f.ack(f.gets(f.poll(polling(9)), "b#3", invisible)...)
				interrupt(f)
				time.Sleep(2 * time.Hour)
				f.receives(popping(9), "")
			})
		})
	}
}

func TestPopStateOutlivesTheSegmentsThatRecordedIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putTopic("filler", 1)
		f.sendEach("old")
		f.ack(f.receives(popping(9), "old")...)
		for f.store.LogStart() == 0 {
			f.send(queueOf("filler"), strings.Repeat("x", 8<<10), "")
			time.Sleep(time.Minute)
		}
		must(t, f.stop())
		must(t, f.device.Boot().Disk().RemoveAll("/checkpoint"))
		f.start()
		f.sendEach("new")
		f.receives(popping(9), "new")
		f.hasLeft("1 left, 1 in flight, at 1")
	}, smallLog(0, time.Minute))
}

func TestMoreConsumersThanQueuesShareTheWork(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		var polls []<-chan received
		for range 6 {
			polls = append(polls, f.connect().poll(polling(1)))
		}
		f.submit(batch(queue, entry("a", ""), entry("b", ""), entry("c", ""), entry("d", ""), entry("e", "")))
		f.send(queueAt(3), "f", "")
		var got []string
		for _, result := range polls {
			got = append(got, (<-result).String())
		}
		if slices.Sort(got); strings.Join(got, " ") != "a b c d e f" {
			t.Errorf("the consumers got %q", got)
		}
	})
}

func TestAReceiveWaitsForItsOwnQueueAndForNewOnes(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		one := polling(9)
		one.QueueID = 2
		inOne, inAny := f.poll(one), f.poll(polling(9))
		f.putTopic("t", 6)
		f.send(queueAt(5), "new", "")
		f.gets(inAny, "new", 2*time.Second)
		f.send(queueAt(1), "other", "")
		f.send(queueAt(2), "own", "")
		f.gets(inOne, "own", time.Second)
		f.receives(popping(9), "other")
		waiting := f.poll(polling(9))
		f.deleteTopic("t")
		f.gets(waiting, "topic t does not exist", 2*time.Second)
	})
}

func TestPopFilters(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		tagged := polling(9)
		tagged.Filter = groups.Subscription{Expression: "Aa"}
		f.send(queue, "a", "TAGS=Aa")
		held := f.receives(tagged, "a")
		waiting := f.poll(tagged)
		f.send(queue, "same code", "TAGS=BB")
		time.Sleep(2 * time.Second)
		end := f.store.Stats().LogEnd
		f.hasLeft("1 left, 1 in flight, at 0")
		time.Sleep(2 * time.Second)
		if grown := f.store.Stats().LogEnd - end; grown > 0 {
			t.Errorf("the log has grown by %d bytes with nothing to record", grown)
		}
		f.send(queue, "b", "TAGS=Aa")
		f.ack(append(f.gets(waiting, "b", time.Second), held...)...)

		bySQL := popping(9)
		bySQL.Filter = groups.Subscription{Expression: "n > 1", Type: "SQL92"}
		for n := range 4 {
			f.send(queue, fmt.Sprint(n), fmt.Sprint("n=", n))
		}
		f.ack(f.receives(bySQL, "2 3")...)
		f.crash()
		f.receives(popping(9), "")
		bySQL.Filter.Expression = "n >"
		f.rejects(f.receive(bySQL).err, errs.BadFilter, "SQL92")
	})
}

func TestAnOrderedGroupGetsNothingPastAHiddenMessage(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g","consumeMessageOrderly":true}`)
		f.sendEach("a b c d")
		first := popping(2)
		first.AttemptID = "lost"
		f.receives(first, "a b")
		f.receives(popping(9), "")
		list := f.receives(first, "a b")
		f.send(queueAt(1), "elsewhere", "")
		f.ack(f.receives(popping(9), "elsewhere")...)
		must(t, f.hide(list[0], time.Second))
		f.crash()
		time.Sleep(2 * time.Second)
		f.receives(popping(9), "")
		f.ack(f.gets(f.poll(polling(1)), "a#2", invisible)...)
		list = f.receives(popping(9), "b#2")
		waiting := f.poll(polling(9))
		f.ack(list...)
		f.gets(waiting, "c d", time.Second)
	})
}

func TestPopDeadLettersAndRedrives(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g","retryMaxTimes":1}`)
		f.sendEach("a b")
		list := f.receives(popping(9), "a b")
		for range 2 {
			must(t, f.acknowledged(f.session.Consumer.DeadLetter(f.begin(), f.user, inT, list[1].Handle, readBuffers)))
		}
		f.gets(f.poll(polling(9)), "a#2", invisible)
		f.gets(f.poll(polling(9)), "", time.Minute)
		f.holds(deadLetters, "b a")
		f.hasLeft("0 left, 0 in flight, at 2")
		letter := f.read(deadLetters)[1]
		if origin := letter.Properties().Get("RETRY_TOPIC"); letter.Reconsumed() != 2 || string(origin) != "t" {
			t.Errorf("the dead letter has had %d deliveries, and is from topic %q", letter.Reconsumed(), origin)
		}

		waiting := f.poll(polling(9))
		f.send(retryQueue, "a", "RETRY_TOPIC=t")
		list = f.gets(waiting, "a", time.Second)
		f.crash()
		f.ack(list...)
		f.gets(f.poll(polling(9)), "", time.Minute)
		f.holds(retryQueue, "")
		f.rejects(errorOf(f.trySend(message(queueOf("%RETRY%g+t"), "x", ""))), errs.Forbidden, "only the broker")
	})
}

func TestAConsumerThatNamesAQueueGetsRedrivenMessages(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		simulate(t, func(_ *testing.T, f *fixture) {
			request := polling(9)
			request.QueueID, request.Ordered = 0, ordered
			f.sendEach("a")
			f.ack(f.receives(request, "a")...)
			for _, body := range []string{"b", "c"} { // The first makes the retry topic.
				waiting := f.poll(request)
				f.send(retryQueue, body, "RETRY_TOPIC=t")
				f.ack(f.gets(waiting, body, time.Second)...)
			}
		})
	}
}

func TestRenewedLeasesLastAsLongAsTheirSession(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendEach("a b c")
		pushing, renewed := f.connect(), popping(9)
		renewed.Renew, renewed.Invisible = true, 0
		list := pushing.receives(renewed, "a b c")
		time.Sleep(10 * time.Minute)
		f.receives(popping(9), "")
		pushing.ack(list[0])
		must(t, pushing.hide(list[1], 5*time.Second))
		f.ack(f.gets(f.poll(polling(9)), "b#2", 5*time.Second)...)
		waiting := f.poll(polling(9))
		pushing.close()
		f.gets(waiting, "c#2", 2*time.Second)
	})
}

func TestPopFollowsResetsCommitsAndDeletions(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendEach("a b c d")
		list := f.receives(popping(9), "a b c d")
		f.ack(list[0], list[1], list[3])
		must(t, errorOf(f.broker.Groups.Reset(t.Context(), auth.Root, &broker.ResetRequest{Group: "g", Topic: "t", Offset: 1})))
		f.rejects(f.tryAck(list[2]), errs.StaleHandle, "reset")
		f.hasLeft("3 left, 0 in flight, at 1")
		f.ack(f.receives(popping(2), "b c")...)
		f.crash()
		f.receives(popping(9), "d")

		f.commit("g", 2) // a tool
		f.ack(f.receives(popping(9), "c d")...)
		f.connect().join("puller", clustering).commit("g", 1)
		f.crash()
		f.receives(popping(1), "b")
		f.commit("g", 4)
		f.receives(popping(9), "")

		f.deleteGroup("g", true)
		f.restart()
		list = f.receives(popping(9), "a b c d")
		f.deleteTopic("t")
		f.putTopic("t", 1)
		f.sendEach("w x")
		time.Sleep(time.Second)
		f.receives(popping(9), "w x")
		f.rejects(f.tryAck(list[0]), errs.StaleHandle, "expired")
	})
}

func TestAReceiveThatFailsHidesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendEach("a b")
		f.ack(f.receives(popping(1), "a")...)
		resume := f.stall()
		f.rejects(f.receive(popping(9)).err, errs.DiskSlow, "")
		resume()
		f.receives(polling(9), "b")

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if err := f.session.Consumer.Receive(ctx, f.user, new(polling(9)), new(broker.Deliveries)); !errors.Is(err, context.Canceled) {
			t.Errorf("a receive whose client has left ended with %v", err)
		}
	})
}

func TestPopRejectsBadRequests(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"off","consumeEnable":false}`)
		for words, change := range map[string]func(*broker.ReceiveRequest) errs.Kind{
			"invisible time is 0s":  func(r *broker.ReceiveRequest) errs.Kind { r.Invisible = 0; return errs.Invalid },
			"invisible time is 13h": func(r *broker.ReceiveRequest) errs.Kind { r.Invisible = 13 * time.Hour; return errs.Invalid },
			"attempt id":            func(r *broker.ReceiveRequest) errs.Kind { r.AttemptID = strings.Repeat("x", 129); return errs.Invalid },
			"illegal character":     func(r *broker.ReceiveRequest) errs.Kind { r.Group = "a/b"; return errs.Invalid },
			"does not exist":        func(r *broker.ReceiveRequest) errs.Kind { r.Topic = "u"; return errs.TopicNotFound },
			"consumeEnable":         func(r *broker.ReceiveRequest) errs.Kind { r.Group = "off"; return errs.Forbidden },
		} {
			r := popping(1)
			kind := change(&r)
			f.rejects(f.receive(r).err, kind, words)
		}
		f.sendEach("a b")
		d := f.receives(popping(1), "a")[0]
		f.rejects(f.hide(d, -time.Second), errs.Invalid, "invisible time")
		d.Handle.Offset = 1
		f.rejects(f.tryAck(d), errs.StaleHandle, "expired")
		d.Handle.Offset = 2
		f.rejects(f.tryAck(d), errs.OutOfRange, "no offset 2")
	})
}

func TestAGroupThatNeverAcknowledgesLeavesRoomForOthers(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		for range 8 {
			f.submit(batch(queue, slices.Repeat([]record.Message{entry("x", "")}, 1000)...))
		}
		got := f.receive(popping(500))
		last := got.list
		for ; got.err == nil && len(got.list) > 0; got = f.receive(popping(500)) {
			last = got.list
		}
		f.rejects(got.err, errs.TooManyLeases, "in flight")
		other := popping(500)
		other.Group = "other"
		if got := f.receive(other); len(got.list) != 500 {
			t.Errorf("another group received %.80q", got)
		}
		must(t, f.hide(last[0], 0))
		time.Sleep(time.Second)
		f.receives(popping(9), "x#2")
		f.deleteGroup("g", true)
		f.deleteTopic("t")
		time.Sleep(2 * time.Second)
		if used := f.broker.Report().Live.Used(); used > 0 {
			t.Errorf("%d bytes are still counted", used)
		}
	}, func(f *fixture) { f.config.StateMemory = 3 << 20 })
}

func TestWhatWasAcknowledgedCanBeReceivedAtOnce(t *testing.T) {
	for _, mode := range []flush.Mode{flush.Async, flush.Memory} {
		simulate(t, func(_ *testing.T, f *fixture) {
			f.receives(popping(9), "")
			for range 20 {
				f.sendEach("a")
				f.ack(f.receives(popping(9), "a")...)
			}
		}, func(f *fixture) { f.options.Flush = mode })
	}
}
