package broker

import (
	"context"
	"time"
)

const (
	// storeTimeout answers a client just before its own 3 s run out.
	storeTimeout = 2500 * time.Millisecond
	// stalledTimeout applies after a timeout: the requests that queued up behind
	// it in the socket have used most of their time already.
	stalledTimeout = 50 * time.Millisecond
)

// patience is the context of the requests that arrived together on one
// connection. It costs no timer unless one of them has to wait.
type patience struct {
	deadline time.Time
	timed    context.Context
	cancel   context.CancelFunc
	// stalledAt is when earlier requests last ran out of time.
	stalledAt time.Time
}

// due is when the requests' time is up.
func (p *patience) due() time.Time {
	if p.deadline.IsZero() {
		now := time.Now()
		if p.deadline = now.Add(storeTimeout); now.Sub(p.stalledAt) < stalledTimeout {
			p.deadline = now.Add(stalledTimeout)
		}
	}
	return p.deadline
}

func (p *patience) context() context.Context {
	if p.timed == nil {
		p.timed, p.cancel = context.WithDeadline(context.Background(), p.due())
	}
	return p.timed
}

func (p *patience) Deadline() (time.Time, bool) { return p.context().Deadline() }
func (p *patience) Done() <-chan struct{}       { return p.context().Done() }
func (p *patience) Err() error                  { return p.context().Err() }
func (*patience) Value(any) any                 { return nil }

// reset starts on the next arrivals.
func (p *patience) reset() {
	next := patience{}
	if p.timed != nil {
		if p.timed.Err() != nil {
			next.stalledAt = time.Now()
		}
		p.cancel()
	}
	*p = next
}
