package load

import (
	"context"
	"net"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A socket is a connection to a broker that copies nothing and starts no goroutine:
// the generator shares its cores with what it measures.
type socket struct {
	conn        net.Conn
	credentials identity.Credentials
	unwatch     func() bool
	out         []byte
	responses   *wire.Reader
	// readRenewed and writeRenewed are when each deadline was last set.
	readRenewed, writeRenewed time.Time
}

// dial returns a socket that fails once ctx ends.
func dial(ctx context.Context, id *identity.Identity, address string) (*socket, error) {
	conn, err := id.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return &socket{
		conn: conn, credentials: id.Credentials(), responses: wire.NewReader(conn), unwatch: context.AfterFunc(ctx, func() { _ = conn.Close() }),
	}, nil
}

func (s *socket) close() {
	s.unwatch()
	_ = s.conn.Close() // every response has been read, or the run has failed
}

func (s *socket) flush() (err error) {
	if len(s.out) > 0 {
		renewDeadline(&s.writeRenewed, s.conn.SetWriteDeadline)
		_, err = s.conn.Write(s.out)
		s.out = s.out[:0]
	}
	return err
}

func (s *socket) wait() error {
	renewDeadline(&s.readRenewed, s.conn.SetReadDeadline)
	return s.responses.Fill()
}

// renewDeadline moves a deadline at most once a second, since that takes a timer's lock.
func renewDeadline(renewed *time.Time, set func(time.Time) error) {
	if time.Since(*renewed) > time.Second {
		*renewed = time.Now()
		_ = set(renewed.Add(timeout)) // if it is closed, the next read or write says so
	}
}
