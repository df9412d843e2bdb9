package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/uringmq/uringmq/benchmarks/internal/pace"
)

// dueSize is the start of a paced message's body, which says when it was due on the loop's clock.
const dueSize = 8

// deliver takes each body that the consumer gets.
func (l *loop) deliver(body []byte) {
	if len(body) >= dueSize { // the others tested whether the topic was ready
		select {
		case l.delivered <- time.Since(l.epoch) - time.Duration(binary.BigEndian.Uint64(body)):
		default: // a duplicate, since there is room for every message
		}
	}
}

// scheduled is how many messages are due within a time.
func (l *loop) scheduled(duration time.Duration) int { return max(int(l.Rate*duration.Seconds()), 1) }

// pace sends at the trial's rate, and ends when the last message is delivered.
// Latency runs from when a message was due, so a stall shows in all that it held up.
func (l *loop) pace(ctx context.Context, duration time.Duration) (sample, error) {
	ctx, cancel := withRunTimeout(ctx, duration)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer pace.Precisely()()
	inFlight := make(chan struct{}, l.InFlight)
	done := func(err error) {
		if err != nil {
			fail(fmt.Errorf("a message was not acknowledged: %w", err))
		}
		<-inFlight
	}
	began, count := time.Now(), l.scheduled(duration)
	for n := range count {
		due := began.Add(time.Duration(float64(n) / l.Rate * float64(time.Second)))
		body := slices.Clone(l.nextBody())
		binary.BigEndian.PutUint64(body, uint64(due.Sub(l.epoch)))
		pace.SleepUntil(ctx, due)
		select {
		case inFlight <- struct{}{}:
			l.publish(0, body, done)
		case <-ctx.Done():
			return sample{}, context.Cause(ctx)
		}
	}
	latencies := newHistogram()
	for range count {
		select {
		case latency := <-l.delivered:
			latencies.add(latency)
		case <-ctx.Done():
			return sample{}, context.Cause(ctx)
		}
	}
	return latencies.sample(time.Since(began)), nil
}
