package load

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"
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

// Connect makes the producers' links, for all Sends until Disconnect.
func (g *Generator) Connect(ctx context.Context, target Target) error {
	ctx, g.breakLinks = context.WithCancel(ctx)
	for _, p := range g.producers {
		link, err := target.link(ctx, g.messages, len(p.window))
		if err != nil {
			g.Disconnect()
			return err
		}
		p.link = link
	}
	return nil
}

// Disconnect closes them.
func (g *Generator) Disconnect() {
	for _, p := range g.producers {
		if p.link != nil {
			p.link.close()
			p.link = nil
		}
	}
	g.breakLinks()
	g.breakLinks = nil
}

// Send runs the producers, on links of its own unless Connect has made some. Its clock stops once
// every response has come, and the target's queues and index show all that was acknowledged.
func (g *Generator) Send(ctx context.Context, target Target, limits Limits) (Summary, error) {
	if g.breakLinks == nil {
		if err := g.Connect(ctx, target); err != nil {
			return Summary{}, err
		}
		defer g.Disconnect()
	}
	// The first failure ends the other producers' waits.
	sending, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(sending, g.breakLinks)()
	var group sync.WaitGroup
	start := func(work func() error) {
		group.Go(func() {
			if err := work(); err != nil {
				fail(err)
			}
		})
	}

	meter, requests := NewMeter(limits.Duration), max(limits.Messages/int64(g.Batch), int64(g.Producers))
	for _, p := range g.producers {
		p.recorder = recorder{meter: meter}
	}
	var pacer *pacer
	if limits.Rate > 0 {
		pacer = g.newPacer(limits)
		start(func() error { return pacer.run(sending, requests, meter) })
		for i := range pacer.lanes {
			start(pacer.lanes[i].collect)
		}
	} else {
		end := g.now() + limits.Duration
		for _, p := range g.producers {
			start(func() error { return p.loop(end, requests/int64(g.Producers), limits.Stop) })
		}
	}
	group.Wait()
	for _, p := range g.producers {
		p.recorder.flush()
	}
	acked := time.Now()
	err := cmp.Or(ctx.Err(), context.Cause(sending))
	if err == nil && !limits.LeaveUnsynced {
		err = g.catchUp(ctx, target)
	}
	catchUp := time.Since(acked)
	summary := meter.Stop()
	summary.CatchUp = catchUp
	if pacer != nil {
		summary.Lateness = latencyOf(pacer.lateness)
	}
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
	ends := map[int]int64{} // hundreds of producers may share a queue, and the clock is running
	for _, p := range g.producers {
		if p.positions.count == 0 {
			continue
		}
		queue, want := p.last.queue, p.lastOffset+int64(g.Batch)
		err := until(ctx, func() (_ bool, err error) {
			if ends[queue] < want {
				ends[queue], err = r.end(queue)
			}
			return ends[queue] >= want, err
		})
		if err != nil {
			return fmt.Errorf("wait for queue %d to show the acknowledged offset %d: %w", queue, p.lastOffset, err)
		}
		if newest == nil || p.last.sentAt > newest.last.sentAt {
			newest = p
		}
	}
	if newest == nil {
		return nil
	}
	key := g.uniqueKey(newest.last.sequence, newest.last.sentAt)
	if err := until(ctx, func() (bool, error) { return r.indexed(newest.last.queue, key) }); err != nil {
		return fmt.Errorf("wait for the index to find the last acknowledged message: %w", err)
	}
	return nil
}
