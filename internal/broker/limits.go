package broker

import (
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/server"
)

const (
	// maxWaiting bounds the parked pulls and other waiting requests of all connections.
	maxWaiting = 1 << 16
	// maxReads bounds the reads whose results one connection has yet to take.
	maxReads = 8
)

// later is spawn for a request that changes nothing.
func (s *session) later(request remoting.Header, answer func() error) error {
	if request.IsOneWay() {
		return nil
	}
	return s.spawn(request, answer)
}

// spawn runs a request that may wait in a goroutine of its own. Answer writes
// the response itself, or returns an error. It must not use the request's bytes.
func (s *session) spawn(request remoting.Header, answer func() error) error {
	if s.waiting.Add(1) > maxWaiting {
		s.waiting.Add(-1)
		return remoting.Errorf(remoting.Busy, "%d requests are waiting, which is the limit", maxWaiting)
	}
	s.requests.Go(func() {
		defer s.waiting.Add(-1)
		if err := answer(); err != nil {
			s.conn.Write(server.AppendError(nil, request, refusal(err)))
		}
	})
	return nil
}
