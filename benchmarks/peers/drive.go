package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// randomBytes are cut into bodies. They repeat too rarely for a compressor to notice.
var randomBytes = sync.OnceValue(func() []byte {
	pool := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pool) // it never fails
	return pool
})

// A publisher sends one message, and calls done once with the broker's response, from any goroutine.
type publisher func(body []byte, done func(error))

// drive is the closed loop for the peers that have clients of their own.
func drive(ctx context.Context, t trial, broker *process, publish publisher) (sample, error) {
	l := loop{trial: t, publish: publish, bodies: randomBytes()}
	if _, err := l.exchange(ctx, t.warmup); err != nil {
		return sample{}, err
	}
	peakMemory := broker.watchMemory()
	serverBefore, err1 := cpuSeconds(broker.pid())
	ownBefore, err2 := cpuSeconds(os.Getpid())
	result, err := l.exchange(ctx, t.duration)
	serverAfter, err3 := cpuSeconds(broker.pid())
	ownAfter, err4 := cpuSeconds(os.Getpid())
	result.PeakMemory = peakMemory()
	if err := errors.Join(err, err1, err2, err3, err4); err != nil {
		return sample{}, err
	}
	result.ServerCPU = (serverAfter - serverBefore) * 1e6 / float64(result.Messages)
	result.GeneratorCPU = (ownAfter - ownBefore) * 1e6 / float64(result.Messages)
	return result, nil
}

type loop struct {
	trial
	publish publisher
	bodies  []byte
	sent    int64
}

// exchange keeps the trial's messages in flight for a time, and ends when the last is acknowledged.
func (l *loop) exchange(ctx context.Context, duration time.Duration) (result sample, err error) {
	type ack struct {
		latency time.Duration
		err     error
	}
	ctx, cancel := context.WithTimeoutCause(ctx, duration+timeout, errors.New("the broker stopped responding"))
	defer cancel()
	acks := make(chan ack, l.InFlight)
	latencies := hdrhistogram.New(1, timeout.Microseconds(), 3)
	size, began := int64(l.Size), time.Now()
	send := func(now time.Duration) {
		offset := l.sent * size % (int64(len(l.bodies)) - size)
		l.sent++
		l.publish(l.bodies[offset:offset+size], func(err error) { acks <- ack{time.Since(began) - now, err} })
	}
	for range l.InFlight {
		send(time.Since(began))
	}
	for inFlight := l.InFlight; inFlight > 0; {
		select {
		case <-ctx.Done():
			return result, context.Cause(ctx)
		case v := <-acks:
			if v.err != nil {
				return result, fmt.Errorf("a message was not acknowledged: %w", v.err)
			}
			result.Messages++
			_ = latencies.RecordValue(min(v.latency, timeout).Microseconds()) // the value is within its range
		}
		if now := time.Since(began); now < duration && l.sent*(size+recordOverhead) < l.maxBytes {
			send(now)
		} else {
			inFlight--
		}
	}
	milliseconds := func(percentile float64) float64 { return float64(latencies.ValueAtPercentile(percentile)) / 1000 }
	result.Seconds = time.Since(began).Seconds()
	result.Rate = float64(result.Messages) / result.Seconds
	result.P50, result.P99, result.P999 = milliseconds(50), milliseconds(99), milliseconds(99.9)
	return result, nil
}
