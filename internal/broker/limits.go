package broker

import (
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// maxReads bounds the reads whose results one connection has yet to take.
const maxReads = 8

// later is spawn for a request that changes nothing.
func (s *session) later(request wire.Header, answer func() error) error {
	if request.IsOneWay() {
		return nil
	}
	return s.spawn(request, answer)
}

// listing wraps the handler of a request whose answer grows with the broker's tables, so that few are built at once.
func listing(handle func(*session, *wire.Command) error) func(*session, *wire.Command) error {
	return func(s *session, request *wire.Command) error {
		s.acks.handOver()
		turn, err := s.conn.HoldListing()
		if err != nil {
			return err
		}
		defer turn.Release()
		return handle(s, request)
	}
}

// listLater is later for such a request. Build returns the answer's body.
func (s *session) listLater(request wire.Header, build func() ([]byte, error)) error {
	return s.later(request, func() error {
		turn, err := s.conn.HoldListing()
		if err != nil {
			return err
		}
		body, err := build()
		turn.Release()
		if err != nil {
			return err
		}
		return s.answer(request, body)
	})
}

// spawn runs a request that may wait in a goroutine of its own. Answer writes
// the response itself, or returns an error. It must not use the request's bytes.
// Spawn itself returns nil, for its callers to pass on.
func (s *session) spawn(request wire.Header, answer func() error) error {
	s.spawnIn(new(server.Hold), request, answer)
	return nil
}

// spawnIn waits for the goroutine's memory, so a client that asks for more than it takes is no longer read.
func (s *session) spawnIn(memory *server.Hold, request wire.Header, answer func() error) {
	s.acks.handOver()
	*memory = s.conn.HoldRequest(s.request.FieldsSize())
	s.waiting.Add(1)
	c := s.postpone(request)
	s.requests.Go(func() {
		growStack(0)
		defer memory.Release()
		defer s.waiting.Add(-1)
		s.conclude(c, answer())
	})
}

// growStack gives a new goroutine the stack that a read needs while there is nothing on it to move.
//
//go:noinline
func growStack(i int) byte {
	var room [4 << 10]byte
	return room[i]
}

// park counts a pull that is about to wait for messages, until unpark.
func (s *session) park() error {
	if limit := s.config.MaxParkedPulls; s.parked.Add(1) > int64(limit) {
		s.unpark()
		s.conn.CloseSlowReaders()
		return overLimit("parked_pulls", wire.Busy, "%d pulls are waiting for messages, which is the limit (--max-parked-pulls)", limit)
	}
	return nil
}

func (b *Broker) unpark() { b.parked.Add(-1) }

// overLimit is the answer to a request that a limit refuses, which /metrics counts by cause.
func overLimit(cause string, code int, format string, args ...any) error {
	return stats.Because(cause, wire.Errorf(code, format, args...))
}
