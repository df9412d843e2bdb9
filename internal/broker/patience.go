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
	stalled  bool
}

// due is when the requests' time is up.
func (p *patience) due() time.Time {
	if p.deadline.IsZero() {
		p.deadline = time.Now().Add(storeTimeout)
	}
	return p.deadline
}

func (p *patience) context() context.Context {
	if p.timed == nil {
		deadline := p.due()
		if p.stalled {
			deadline = time.Now().Add(stalledTimeout)
		}
		p.timed, p.cancel = context.WithDeadline(context.Background(), deadline)
	}
	return p.timed
}

func (p *patience) Deadline() (time.Time, bool) { return p.context().Deadline() }
func (p *patience) Done() <-chan struct{}       { return p.context().Done() }
func (p *patience) Err() error                  { return p.context().Err() }
func (*patience) Value(any) any                 { return nil }

// reset starts on the next arrivals.
func (p *patience) reset() {
	stalled := p.timed != nil && p.timed.Err() != nil
	if p.cancel != nil {
		p.cancel()
	}
	*p = patience{stalled: stalled}
}
