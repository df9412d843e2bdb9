package load

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// pullCount is what stock consumers ask for.
const pullCount = 32

// withReaders calls start with that many connections, and waits for the goroutines that it adds to the group.
func withReaders(ctx context.Context, target Target, count int, start func(context.Context, *errgroup.Group, []reader)) (err error) {
	group, ctx := errgroup.WithContext(ctx)
	readers := make([]reader, count)
	for i := range readers {
		if readers[i], err = target.reader(ctx); err != nil {
			return err
		}
		defer readers[i].close()
	}
	start(ctx, group, readers)
	return group.Wait()
}

// A Backlog is all that a generator had sent at some moment.
type Backlog struct {
	generator *Generator
	ends      []int64
}

// Backlog returns what has been sent so far.
func (g *Generator) Backlog(ctx context.Context, target Target) (Backlog, error) {
	ends, err := g.ends(ctx, target)
	return Backlog{g, ends}, err
}

// Pull has consumers share the queues, each with one pull in flight, and times
// the pulls. With again they start over at the end, until the time is up.
func (b Backlog) Pull(ctx context.Context, target Target, consumers int, duration time.Duration, again bool) (Summary, error) {
	return measure(ctx, target, min(consumers, len(b.ends)), duration, func(r reader, id int, meter *Meter) error {
		for {
			err := b.pullOnce(r, id, consumers, meter, meter.began.Add(duration))
			if err != nil || !again || time.Since(meter.began) >= duration {
				return err
			}
		}
	})
}

// pullOnce reads every step-th queue from first on, side by side, until they or the time end.
// It makes at least one pull, however late it begins.
func (b Backlog) pullOnce(r reader, first, step int, meter *Meter, deadline time.Time) (err error) {
	var messages, size int64
	count := func(_ int64, _ string, body []byte) { messages, size = messages+1, size+int64(len(body)) }
	next := slices.Clone(b.generator.starts)
	for more, pulled := true, false; more; {
		more = false
		for queue := first; queue < len(next); queue += step {
			began := time.Now()
			if next[queue] >= b.ends[queue] || pulled && began.After(deadline) {
				continue
			}
			more, pulled, messages, size = true, true, 0, 0
			if next[queue], _, err = r.read(queue, next[queue], pullCount, count); err != nil {
				return err
			}
			meter.Add(messages, size, time.Since(began))
		}
	}
	return nil
}

// Query has consumers look up the keys of acknowledged messages, chosen at random, and times the look-ups.
func (g *Generator) Query(ctx context.Context, target Target, consumers int, duration time.Duration) (Summary, error) {
	return measure(ctx, target, consumers, duration, func(r reader, id int, meter *Meter) error {
		random := rand.New(rand.NewPCG(g.Seed, uint64(id)+uint64(duration)))
		// Like every load, it makes one request even if a busy host starts it late.
		for first := true; first || time.Since(meter.began) < duration; first = false {
			p := g.producers[random.IntN(g.Producers)]
			nth := random.Uint64N(uint64(p.requests) * uint64(g.Batch))
			if !p.acknowledged.has(nth) {
				continue
			}
			sequence := nth*uint64(g.Producers) + uint64(p.id)
			key, want, found, began := g.key(random.IntN(g.Keys), sequence), g.Bodies.of(sequence), false, time.Now()
			if err := r.query(p.queueOf(int64(nth)/int64(g.Batch)), key, func(_ int64, _ string, body []byte) { found = found || bytes.Equal(body, want) }); err != nil {
				return err
			} else if !found {
				return fmt.Errorf("the key %s of an acknowledged message found nothing", key)
			}
			meter.Add(1, int64(len(want)), time.Since(began))
		}
		return nil
	})
}

// measure runs work once for each consumer, side by side.
func measure(ctx context.Context, target Target, consumers int, duration time.Duration, work func(reader, int, *Meter) error) (Summary, error) {
	var meter *Meter
	err := withReaders(ctx, target, consumers, func(_ context.Context, group *errgroup.Group, readers []reader) {
		meter = NewMeter(duration)
		for id, r := range readers {
			group.Go(func() error { return work(r, id, meter) })
		}
	})
	if err != nil {
		return Summary{}, err
	}
	return meter.Stop(), nil
}
