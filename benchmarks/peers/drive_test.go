package main

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"
)

func TestExchangeKeepsToItsLimits(t *testing.T) {
	const inFlight, messages, size = 16, 1000, 128
	var open, acknowledged atomic.Int64
	bodies := map[string]bool{}
	l := loop{trial: trial{load: load{Size: size, InFlight: inFlight}, maxBytes: messages * (size + recordOverhead)}, bodies: randomBytes()}
	l.publish = func(body []byte, done func(error)) {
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
	l := loop{trial: trial{load: load{Size: 1, InFlight: 4}}, bodies: randomBytes(), publish: func(_ []byte, done func(error)) { done(refusal) }}
	if _, err := l.exchange(t.Context(), time.Hour); !errors.Is(err, refusal) {
		t.Errorf("got %v", err)
	}
}
