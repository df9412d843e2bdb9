package remoting

import (
	"context"
	"time"
)

// stalledTimeout applies after a timeout: the requests that queued up behind
// it in the socket have used most of their time already.
const stalledTimeout = 50 * time.Millisecond

// A deadline is the context of the requests that arrived together on one
// connection. It costs no timer unless one of them has to wait.
type deadline struct {
	timeout time.Duration
	at      time.Time
	timed   context.Context
	cancel  context.CancelFunc
	// stalledAt is when earlier requests last ran out of time.
	stalledAt time.Time
}

// due is when the requests' time is up.
func (d *deadline) due() time.Time {
	if d.at.IsZero() {
		now := time.Now()
		d.at = now.Add(d.timeout)
		if now.Sub(d.stalledAt) < stalledTimeout {
			d.at = now.Add(stalledTimeout)
		}
	}
	return d.at
}

func (d *deadline) context() context.Context {
	if d.timed == nil {
		d.timed, d.cancel = context.WithDeadline(context.Background(), d.due())
	}
	return d.timed
}

func (d *deadline) Deadline() (time.Time, bool) { return d.context().Deadline() }
func (d *deadline) Done() <-chan struct{}       { return d.context().Done() }
func (d *deadline) Err() error                  { return d.context().Err() }
func (*deadline) Value(any) any                 { return nil }

// hasWaited reports whether any of the requests has needed the timer.
func (d *deadline) hasWaited() bool { return d.timed != nil }

// reset starts on the next arrivals.
func (d *deadline) reset() {
	next := deadline{timeout: d.timeout, stalledAt: d.stalledAt}
	if d.timed != nil {
		if d.timed.Err() != nil {
			next.stalledAt = time.Now()
		}
		d.cancel()
	}
	*d = next
}

// A reusedTimeout is the context of one wait after another. It allocates only
// for the first and after one that has timed out, so that a lone send allocates nothing.
type reusedTimeout struct {
	at    time.Time
	done  chan struct{}
	timer *time.Timer
}

func (t *reusedTimeout) start(at time.Time) {
	t.at = at
	if t.timer != nil {
		t.timer.Reset(time.Until(at))
		return
	}
	done := make(chan struct{})
	t.done, t.timer = done, time.AfterFunc(time.Until(at), func() { close(done) })
}

func (t *reusedTimeout) stop() {
	if !t.timer.Stop() {
		t.timer = nil
	}
}

func (t *reusedTimeout) Deadline() (time.Time, bool) { return t.at, true }
func (t *reusedTimeout) Done() <-chan struct{}       { return t.done }
func (*reusedTimeout) Value(any) any                 { return nil }

func (t *reusedTimeout) Err() error {
	select {
	case <-t.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}
