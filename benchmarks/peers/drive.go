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

	"github.com/uringmq/uringmq/benchmarks/loads"
)

// randomBytes are cut into bodies. They repeat too rarely for a compressor to notice.
var randomBytes = sync.OnceValue(func() []byte {
	pool := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pool) // it never fails
	return pool
})

// A publisher sends one message through the nth client, and calls done once with the broker's response, from any goroutine.
type publisher func(nth int, body []byte, done func(error))

// A subscriber starts a consumer of all that is published, which lasts until its ctx ends.
type subscriber func(ctx context.Context, deliver func(body []byte)) error

// drive is the load generator for the peers that have clients of their own.
func drive(ctx context.Context, t trial, broker *process, publish publisher, subscribe subscriber) (sample, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l := newLoop(t, publish)
	run := l.exchange
	if t.Kind == loads.Tail {
		run = l.pace
		if err := subscribe(ctx, l.deliver); err != nil {
			return sample{}, err
		}
	}
	if _, err := run(ctx, t.warmup); err != nil {
		return sample{}, err
	}
	return metered(broker, func() (sample, error) { return run(ctx, t.duration) })
}

// metered adds the broker's and this process's use of the host to what run has measured.
func metered(broker *process, run func() (sample, error)) (sample, error) {
	peakMemory := broker.watchMemory()
	serverBefore, err1 := cpuSeconds(broker.pid())
	ownBefore, err2 := cpuSeconds(os.Getpid())
	result, err := run()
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
	epoch   time.Time
	// delivered has the latency of each message that the consumer got.
	delivered chan time.Duration
}

func newLoop(t trial, publish publisher) *loop {
	l := &loop{trial: t, publish: publish, bodies: randomBytes(), epoch: time.Now()}
	l.delivered = make(chan time.Duration, l.scheduled(max(t.warmup, t.duration)))
	return l
}

func (l *loop) nextBody() []byte {
	size := int64(l.Size)
	offset := l.sent * size % (int64(len(l.bodies)) - size)
	l.sent++
	return l.bodies[offset : offset+size]
}

func withRunTimeout(ctx context.Context, duration time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, duration+timeout, errors.New("the broker stopped responding"))
}

// exchange keeps the trial's messages in flight for a time, and ends when the last is acknowledged.
func (l *loop) exchange(ctx context.Context, duration time.Duration) (sample, error) {
	type ack struct {
		client  int
		latency time.Duration
		err     error
	}
	ctx, cancel := withRunTimeout(ctx, duration)
	defer cancel()
	acks, latencies, began := make(chan ack, l.InFlight), newHistogram(), time.Now()
	send := func(client int, now time.Duration) {
		l.publish(client, l.nextBody(), func(err error) { acks <- ack{client, time.Since(began) - now, err} })
	}
	for n := range l.InFlight {
		send(n%clientsFor(l.load), time.Since(began))
	}
	for inFlight := l.InFlight; inFlight > 0; {
		var a ack
		select {
		case <-ctx.Done():
			return sample{}, context.Cause(ctx)
		case a = <-acks:
		}
		if a.err != nil {
			return sample{}, fmt.Errorf("a message was not acknowledged: %w", a.err)
		}
		latencies.add(a.latency)
		if now := time.Since(began); now < duration && l.sent*int64(l.Size+recordOverhead) < l.maxBytes {
			send(a.client, now)
		} else {
			inFlight--
		}
	}
	return latencies.sample(time.Since(began)), nil
}

// A histogram has the latency of each message of a run, in microseconds.
type histogram struct{ *hdrhistogram.Histogram }

func newHistogram() histogram { return histogram{hdrhistogram.New(1, timeout.Microseconds(), 3)} }

func (h histogram) add(latency time.Duration) {
	_ = h.RecordValue(min(latency, timeout).Microseconds()) // the value is within its range
}

func (h histogram) sample(elapsed time.Duration) sample {
	at := func(percentile float64) float64 { return float64(h.ValueAtPercentile(percentile)) / 1000 }
	return sample{
		Messages: h.TotalCount(), Seconds: elapsed.Seconds(), Rate: float64(h.TotalCount()) / elapsed.Seconds(),
		latency: latency{P50: at(50), P99: at(99), P999: at(99.9), Max: at(100)},
	}
}
