package broker_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/storage/clock"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
)

func TestAGroupThatStopsKeepingOrderGoesOnAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g","consumeMessageOrderly":true}`)
		f.sendEach("a b")
		must(t, f.hide(f.receives(popping(1), "a")[0], time.Hour))
		waiting := f.poll(polling(9))
		f.putGroup(`{"groupName":"g"}`)
		f.gets(waiting, "b", time.Second)
	})
}

func TestOrderHoldsAfterTheClockIsSetBack(t *testing.T) {
	var host *clocktest.Host
	simulate(t, func(_ *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g","consumeMessageOrderly":true}`)
		f.sendEach("a b")
		f.receives(popping(9), "a b")
		host.Skew(-24 * time.Hour)
		time.Sleep(2 * clock.Stepout)
		f.receives(popping(1), "a#2")
		f.receives(popping(1), "")
		f.ack(f.gets(f.poll(polling(1)), "a#3", invisible)...)
		f.receives(popping(1), "b#2")
	}, func(f *fixture) {
		host = clocktest.New() // It must begin in simulated time.
		f.options.Clock = host
	})
}

func TestAResetThatOnlyGoesBackRepeatsWhatPopHasPassed(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendEach("a b c")
		f.ack(f.receives(popping(2), "a b")[1])
		f.reset(broker.ResetRequest{Group: "g", Topic: "t", Offset: 2, OnlyBack: true}, 0)
		f.hasLeft("2 left, 1 in flight, at 0")
		f.reset(broker.ResetRequest{Group: "g", Topic: "t", Offset: 1, OnlyBack: true}, 0)
		f.receives(popping(9), "a b c")
	})
}

// Without an offset the group would have no lag, and retention would not wait for it.
func TestConsumersThatOutliveTheirGroupBeginAnew(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		const topics = 20
		var polls []<-chan received
		for i := range topics {
			r := polling(9)
			r.Topic = fmt.Sprint("t", i)
			f.putTopic(r.Topic, 1)
			polls = append(polls, f.poll(r))
		}
		// A slow receive holds the deletion up halfway.
		f.sendEach("a")
		slow := broker.Deliveries{Reserve: func(int) error {
			time.Sleep(time.Second)
			return nil
		}}
		go func() { _ = f.session.Consumer.Receive(t.Context(), f.user, new(popping(1)), &slow) }()
		synctest.Wait()
		f.deleteGroup("g", true)
		synctest.Wait()
		for i := range topics {
			topic := queueOf(fmt.Sprint("t", i))
			must(t, errorOf(f.broker.Groups.Committed(auth.Root, in("g", topic))))
			f.send(topic, "a", "")
			f.gets(polls[i], "a", time.Second)
		}
	})
}
