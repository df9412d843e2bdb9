package remoting

import (
	"context"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// spawn runs a request that may wait in a goroutine of its own. Run writes the response itself, or returns an error.
// It must not use the request's Command. Spawn itself returns nil, for its callers to pass on.
// It waits for the goroutine's memory, so a client that asks for more than it takes is no longer read.
func (s *session) spawn(r request, run func() error) error {
	s.acks.handOver()
	memory := s.conn.Memory.ReserveRequest(r.FieldsSize())
	s.spawned.Add(1)
	s.postponed = true
	from := r.origin
	s.spawning.Go(func() {
		growStack(0)
		defer memory.Release()
		defer s.spawned.Add(-1)
		s.conclude(from, run())
	})
	return nil
}

// conclude counts a spawned request, and responds to it if it has failed.
func (s *session) conclude(from origin, err error) {
	code := wire.Success
	if err != nil {
		var frame []byte
		frame, code = s.appendError(nil, s.conn, from.header, nil, err)
		s.conn.Write(frame)
	} else if isPull(from.header.Code) || from.header.Code == wire.PopMessage {
		return // It has counted itself, under its own code.
	}
	s.count(outcomeOf(from.header, code), from.arrived, 1)
}

// query is spawn for a request that changes nothing.
func (s *session) query(r request, run func() error) error {
	if r.IsOneWay() {
		return nil
	}
	return s.spawn(r, run)
}

// queryListing is query for a response that grows with the broker's tables, so that few are built at once. Build returns its body.
func (s *session) queryListing(r request, build func() ([]byte, error)) error {
	return s.query(r, func() error {
		turn, err := s.conn.Memory.ReserveListing()
		if err != nil {
			return err
		}
		body, err := build()
		turn.Release()
		if err != nil {
			return err
		}
		return s.write(r.header, body)
	})
}

// listing wraps the handler of such a response that needs no goroutine.
func listing(handle handler) handler {
	return func(s *session, r request) error {
		s.acks.handOver()
		turn, err := s.conn.Memory.ReserveListing()
		if err != nil {
			return err
		}
		defer turn.Release()
		return handle(s, r)
	}
}

// withTimeout is for a spawned request that waits for the store.
func (f *frontEnd) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, f.settings.StoreTimeout)
}

// growStack gives a new goroutine the stack that a read needs while there is nothing on it to move.
//
//go:noinline
func growStack(i int) byte {
	var room [4 << 10]byte
	return room[i]
}
