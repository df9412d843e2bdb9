package grpc

import (
	"context"
	"sync/atomic"
	"time"
)

// timeoutSlices is how many contexts are made in the length of one timeout, at most. A wait may be one such slice too long.
const timeoutSlices = 32

// A sharedTimeout bounds waits for the disk and the replicas. The calls of one moment share a context, which spares each a timer.
type sharedTimeout struct {
	length  time.Duration
	current atomic.Pointer[timeoutSlice]
}

type timeoutSlice struct {
	ctx context.Context
	// cancel is never called, since the context ends by itself.
	cancel context.CancelFunc
	until  time.Time
}

// begin returns a context that does not end with the call: a write that has begun goes on if its client leaves.
func (t *sharedTimeout) begin() context.Context {
	s := t.current.Load()
	if s == nil || time.Until(s.until) <= 0 {
		s = &timeoutSlice{until: time.Now().Add(t.length / timeoutSlices)}
		s.ctx, s.cancel = context.WithDeadline(context.Background(), s.until.Add(t.length))
		t.current.Store(s)
	}
	return s.ctx
}
