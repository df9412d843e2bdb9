package main

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func TestExchangeKeepsToItsLimits(t *testing.T) {
	const inFlight, messages, size = 16, 1000, 128
	var open, acknowledged atomic.Int64
	bodies := map[string]bool{}
	l := loop{trial: trial{load: load{Size: size, InFlight: inFlight}, maxBytes: messages * (size + recordOverhead)}, bodies: randomBytes()}
	l.publish = func(_ int, body []byte, done func(error)) {
		bodies[string(body)] = true
		if open.Add(1) > inFlight {
			t.Error("too many messages are in flight")
		}
		go func() {
			open.Add(-1)
			acknowledged.Add(1)
			done(nil)
		}()
	}
	result, err := l.exchange(t.Context(), time.Hour)
	if err != nil || result.Messages != messages || acknowledged.Load() != messages || len(bodies) != messages {
		t.Errorf("counted %d of %d acknowledged, with %d bodies (%v); want %d", result.Messages, acknowledged.Load(), len(bodies), err, messages)
	}
}

func TestExchangeFailsOnARejection(t *testing.T) {
	refusal := errors.New("refused")
	l := loop{trial: trial{load: load{Size: 1, InFlight: 4}}, bodies: randomBytes(), publish: func(_ int, _ []byte, done func(error)) { done(refusal) }}
	if _, err := l.exchange(t.Context(), time.Hour); !errors.Is(err, refusal) {
		t.Errorf("got %v", err)
	}
}

func TestEachOfManyClientsKeepsOneMessageInFlight(t *testing.T) {
	sent := make([]int, 4)
	l := newLoop(trial{load: load{Size: 8, Connections: 4, InFlight: 4}, maxBytes: 20 * (8 + recordOverhead)}, func(nth int, _ []byte, done func(error)) {
		sent[nth]++
		done(nil)
	})
	if _, err := l.exchange(t.Context(), time.Hour); err != nil || !slices.Equal(sent, []int{5, 5, 5, 5}) {
		t.Errorf("sent %v, %v", sent, err)
	}
}

func TestPaceCountsAStallAgainstEveryDeliveryThatItHeldUp(t *testing.T) {
	const stall = 20 * time.Millisecond
	var l *loop
	l = newLoop(trial{load: load{Size: 8, InFlight: 1, Rate: 5000}, duration: stall}, func(_ int, body []byte, done func(error)) {
		if l.sent == 1 {
			time.Sleep(stall)
		}
		done(nil)
		l.deliver(body)
	})
	// They were due evenly over the stall, so half of them waited for at least half of it.
	if result, err := l.pace(t.Context(), stall); err != nil || result.Messages != 100 || result.P50 < 9 || result.Max < 20 {
		t.Errorf("%+v, %v", result, err)
	}
}
