package load

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// Limits say how a Send goes. It ends at the first of them that it reaches.
type Limits struct {
	Duration time.Duration
	Messages int64
	// Stop, if not nil, ends it when closed.
	Stop <-chan struct{}
	// Rate is in messages a second. With 0, each response triggers the next send.
	Rate float64
	// LeaveUnsynced does not wait for the queues and the index, since asking them makes a store sync.
	LeaveUnsynced bool
}

// Send runs the producers. Its clock stops once every response has come, and the
// target's queues and index show all that was acknowledged.
func (g *Generator) Send(ctx context.Context, target Target, limits Limits) (Summary, error) {
	group, sending := errgroup.WithContext(ctx)
	var err error
	for _, p := range g.producers {
		if p.link, err = target.link(sending, g.messages, len(p.window)); err != nil {
			return Summary{}, err
		}
		defer p.link.close()
	}

	meter, requests := NewMeter(limits.Duration), max(limits.Messages/int64(g.Batch), int64(g.Producers))
	for _, p := range g.producers {
		p.recorder = recorder{meter: meter}
	}
	if limits.Rate > 0 {
		pacer := g.newPacer(limits)
		group.Go(func() error { return pacer.run(sending, requests, meter) })
		for i := range pacer.lanes {
			group.Go(pacer.lanes[i].collect)
		}
	} else {
		end := g.now() + limits.Duration
		for _, p := range g.producers {
			group.Go(func() error { return p.loop(end, requests/int64(g.Producers), limits.Stop) })
		}
	}
	err = group.Wait()
	for _, p := range g.producers {
		p.recorder.flush()
	}
	acked := time.Now()
	if err = cmp.Or(ctx.Err(), err); err == nil && !limits.LeaveUnsynced {
		err = g.catchUp(ctx, target)
	}
	catchUp := time.Since(acked)
	summary := meter.Stop()
	summary.CatchUp = catchUp
	if err == nil && summary.Messages == 0 && summary.Errors > 0 {
		err = fmt.Errorf("every send was rejected: %w", summary.FirstError)
	}
	return summary, err
}

// catchUp waits for each producer's last message. Queues and index follow the
// log in its order, so they then show all the others too.
func (g *Generator) catchUp(ctx context.Context, target Target) error {
	// Made before a long load, this connection would have been closed as idle.
	r, err := target.reader(ctx)
	if err != nil {
		return err
	}
	defer r.close()
	var newest *producer
	for _, p := range g.producers {
		if p.positions.count == 0 {
			continue
		}
		err := until(ctx, func() (bool, error) {
			end, err := r.end(p.last.queue)
			return end >= p.lastOffset+int64(g.Batch), err
		})
		if err != nil {
			return fmt.Errorf("wait for queue %d to show the acknowledged offset %d: %w", p.last.queue, p.lastOffset, err)
		}
		if newest == nil || p.last.sentAt > newest.last.sentAt {
			newest = p
		}
	}
	if newest == nil {
		return nil
	}
	key := g.uniqueKey(newest.last.sequence, newest.last.sentAt)
	if err := until(ctx, func() (bool, error) { return r.indexed(key) }); err != nil {
		return fmt.Errorf("wait for the index to find the last acknowledged message: %w", err)
	}
	return nil
}
