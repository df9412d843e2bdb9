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
		_ = s.conn.SetWriteDeadline(time.Now().Add(timeout)) // if it is closed, the write says so
		_, err = s.conn.Write(s.out)
		s.out = s.out[:0]
	}
	return err
}

func (s *socket) wait() error {
	_ = s.conn.SetReadDeadline(time.Now().Add(timeout)) // if it is closed, the read says so
	return s.responses.Fill()
}
