package broker

import (
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/stats"
)

const (
	// maxWaiting bounds the requests of all connections that wait for anything but new messages.
	maxWaiting = 1 << 14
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
	if s.waiting.Add(1)-s.parked.Load() > maxWaiting {
		s.waiting.Add(-1)
		return overLimit("waiting_requests", remoting.Busy, "%d requests are waiting, which is the limit", maxWaiting)
	}
	c := s.postpone(request)
	s.requests.Go(func() {
		defer s.waiting.Add(-1)
		s.conclude(c, answer())
	})
	return nil
}

// park counts a pull that is about to wait for messages, until unpark.
func (b *Broker) park() error {
	if limit := b.config.MaxParkedPulls; b.parked.Add(1) > int64(limit) {
		b.unpark()
		return overLimit("parked_pulls", remoting.Busy, "%d pulls are waiting for messages, which is the limit (--max-parked-pulls)", limit)
	}
	return nil
}

func (b *Broker) unpark() { b.parked.Add(-1) }

// overLimit is the answer to a request that a limit refuses, which /metrics counts by cause.
func overLimit(cause string, code int, format string, args ...any) error {
	return stats.Because(cause, remoting.Errorf(code, format, args...))
}
