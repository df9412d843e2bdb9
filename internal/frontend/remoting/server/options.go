package server

import (
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// MinFrameSize is the lowest MaxFrameSize. It holds any header of a stock client.
const MinFrameSize = 64 << 10

// progressSize is how much of a frame a client must send, or read, to restart SlowTimeout and StuckTimeout.
const progressSize = 256 << 10

// Limits bound the size of a request, and the time that a client may take.
type Limits struct {
	// Options are those with which the server's Budget is made.
	budget.Options
	MaxFrameSize int
	// IdleTimeout closes a connection that sends nothing.
	IdleTimeout time.Duration
	// StuckTimeout closes a client that makes no progress in a frame, even if nobody waits for its memory.
	StuckTimeout     time.Duration
	HandshakeTimeout time.Duration
	// StopTimeout is how long a client may keep writes waiting, in all, once the server is stopping.
	StopTimeout time.Duration
	// LingerTimeout is how long a closing connection waits for its client to read the last responses and close.
	LingerTimeout time.Duration
}

// DefaultLimits has RocketMQ's frame size and idle timeout. Clients send a heartbeat every 30 s.
var DefaultLimits = Limits{
	Options: budget.DefaultOptions, MaxFrameSize: wire.MaxFrameSize, IdleTimeout: 120 * time.Second,
	StuckTimeout: 30 * time.Second, HandshakeTimeout: 10 * time.Second, StopTimeout: 3 * time.Second, LingerTimeout: 500 * time.Millisecond,
}

var defaultBudget = sync.OnceValue(func() *budget.Budget { return budget.New(budget.DefaultOptions, 320<<20) })

// Options configure a server.
type Options struct {
	Logger *slog.Logger
	// Limits are DefaultLimits if they are zero.
	Limits Limits
	// Budget is the process's default one if it is nil.
	Budget *budget.Budget
	// Secure, if set, runs the handshake of a new connection, and returns the stream that carries its frames.
	Secure func(*net.TCPConn) (net.Conn, error)
	// Gate, if set, makes the check that each request of a connection must pass before its session sees it.
	Gate func(*Conn) func(*wire.Command) error
	// Loops, if set, take the connections whose sessions are LoopSessions, unless there is a Gate.
	Loops *Loops
	// Refused, if set, is called for each connection or request that is rejected before a session sees it.
	Refused func(cause string)
}

func (o Options) withDefaults() *Options {
	if o.Limits == (Limits{}) {
		o.Limits = DefaultLimits
	}
	if o.Budget == nil {
		o.Budget = defaultBudget()
	}
	if o.Refused == nil {
		o.Refused = func(string) {}
	}
	return &o
}
