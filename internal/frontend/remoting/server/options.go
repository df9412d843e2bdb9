package server

import (
	"log/slog"
	"net"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// Options say whom a server lets in.
type Options struct {
	Logger *slog.Logger
	// Budget is the process's default one if it is nil.
	Budget *Budget
	// Secure, if set, runs the handshake of a new connection, and returns the stream that carries its frames.
	Secure func(*net.TCPConn) (net.Conn, error)
	// Gate, if set, makes the check that each request of a connection must pass before its session sees it.
	Gate func(*Conn) func(*wire.Command) error
	// Refused, if set, hears of each connection or request that is turned away before a session sees it.
	Refused func(cause string)
}

func (o *Options) refused(cause string) {
	if o.Refused != nil {
		o.Refused(cause)
	}
}
