package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
)

// timedShare is how much of a backlog is timed. The rest would show how long a broker lets its last polls wait.
const timedShare = 0.95

// grpcClients are the load generator of one trial.
type grpcClients struct {
	trial
	producers, consumers []*grpcClient
	// A message's id is the prefix and its number in the last call of send, and has the length of a stock client's.
	prefix string
	sent   atomic.Int64
}

func connectGRPC(ctx context.Context, g *grpcServer, t trial) (*grpcClients, error) {
	all := &grpcClients{trial: t}
	connect := func(list *[]*grpcClient, isConsumer bool) error {
		c, err := dialGRPC(g, string(t.Kind))
		if err != nil {
			return err
		}
		*list = append(*list, c)
		if err := g.broker().await(ctx, c.findRoute); err != nil { // A new topic takes a while to reach the proxy.
			return err
		}
		return c.introduce(ctx, isConsumer)
	}
	for range t.Connections {
		err := connect(&all.producers, false)
		if err == nil && t.Kind == grpcReceive {
			err = connect(&all.consumers, true)
		}
		if err != nil {
			return all, err
		}
	}
	return all, nil
}

func (all *grpcClients) close() {
	for _, c := range append(all.producers, all.consumers...) {
		_ = c.conn.Close() // every call that matters has ended
	}
}

// send keeps the trial's messages in flight for a time, one to a call, and ends when the last is acknowledged.
func (all *grpcClients) send(ctx context.Context, duration time.Duration) (sample, error) {
	all.prefix = fmt.Sprintf("01%016X", rand.Uint64())
	all.sent.Store(0)
	var mu sync.Mutex
	bodies, size, latencies, began := randomBytes(), int64(all.Size), newHistogram(), time.Now()
	senders, ctx := errgroup.WithContext(ctx)
	for i := range all.InFlight {
		senders.Go(func() error {
			for at := time.Now(); at.Sub(began) < duration && all.sent.Load()*(size+recordOverhead) < all.maxBytes; at = time.Now() {
				number := all.sent.Add(1) - 1
				body := bodies[number*size%(int64(len(bodies))-size):][:size]
				if err := all.producers[i%len(all.producers)].send(ctx, fmt.Sprintf("%s%016X", all.prefix, number), body); err != nil {
					return fmt.Errorf("a message was not acknowledged: %w", err)
				}
				mu.Lock()
				latencies.add(time.Since(at))
				mu.Unlock()
			}
			return nil
		})
	}
	err := senders.Wait()
	return latencies.sample(time.Since(began)), err
}

// sendAndReceive sends for a time, and measures only the receiving of that backlog. Its latency is that of the acknowledgements.
func (all *grpcClients) sendAndReceive(ctx context.Context, broker *process, duration time.Duration) (sample, error) {
	if _, err := all.send(ctx, duration); err != nil {
		return sample{}, err
	}
	if err := broker.awaitQuiet(ctx); err != nil {
		return sample{}, err
	}
	b := newBacklog(all.prefix, all.sent.Load())
	consumers, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, b.abandon)()
	result, err := metered(broker, func() (sample, error) {
		b.began = time.Now()
		for _, c := range all.consumers {
			// Like a push consumer's, the next receive overlaps the acknowledgements of the last.
			received := make(chan *api.Message, receiveBatch)
			consumers.Go(func() error { return b.receive(ctx, c, received) })
			for range all.InFlight / all.Connections {
				consumers.Go(func() error { return b.acknowledge(ctx, c, received) })
			}
		}
		select {
		case result := <-b.timed:
			return result, nil
		case <-ctx.Done():
			return sample{}, context.Cause(ctx)
		}
	})
	return result, errors.Join(consumers.Wait(), err)
}

// A backlog is the messages that consumers are to get. One that comes twice counts once.
type backlog struct {
	prefix string
	began  time.Time
	timed  chan sample

	mu      sync.Mutex
	changed sync.Cond
	isSeen  []bool
	// unseen counts the messages that have yet to come, and asked those that the open receives could bring.
	unseen, asked int
	isAbandoned   bool
	latencies     histogram
}

func newBacklog(prefix string, count int64) *backlog {
	b := &backlog{prefix: prefix, timed: make(chan sample, 1), isSeen: make([]bool, count), unseen: int(count), latencies: newHistogram()}
	b.changed.L = &b.mu
	return b
}

func (b *backlog) abandon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isAbandoned = true
	b.changed.Broadcast()
}

// ask waits until a receive is sure to find a message, and reports false once all have come. A receive
// that stayed open would take messages of the next backlog.
func (b *backlog) ask() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unseen > 0 && b.asked >= b.unseen && !b.isAbandoned {
		b.changed.Wait()
	}
	b.asked += receiveBatch
	return b.unseen > 0 && !b.isAbandoned
}

// note ends what ask began. It takes the body from each message that is not new.
func (b *backlog) note(messages []*api.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range messages {
		digits, isOurs := strings.CutPrefix(m.GetSystemProperties().GetMessageId(), b.prefix)
		if number, err := strconv.ParseUint(digits, 16, 31); isOurs && err == nil && int(number) < len(b.isSeen) && !b.isSeen[number] {
			b.isSeen[number] = true
			b.unseen--
		} else {
			m.Body = nil
		}
	}
	b.asked -= receiveBatch
	b.changed.Broadcast()
}

func (b *backlog) receive(ctx context.Context, c *grpcClient, received chan<- *api.Message) error {
	defer close(received)
	for b.ask() {
		messages, err := c.receive(ctx)
		if err != nil {
			return err
		}
		b.note(messages)
		for _, m := range messages {
			select {
			case received <- m:
			case <-ctx.Done():
			}
		}
	}
	return context.Cause(ctx)
}

func (b *backlog) acknowledge(ctx context.Context, c *grpcClient, received <-chan *api.Message) error {
	for m := range received {
		at := time.Now()
		if err := c.ack(ctx, m); err != nil {
			return fmt.Errorf("an acknowledgement has failed: %w", err)
		}
		if m.Body != nil {
			b.count(time.Since(at))
		}
	}
	return nil
}

func (b *backlog) count(latency time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.latencies.add(latency)
	if b.latencies.TotalCount() == max(int64(timedShare*float64(len(b.isSeen))), 1) {
		b.timed <- b.latencies.sample(time.Since(b.began))
	}
}
