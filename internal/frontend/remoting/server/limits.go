package server

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// MinFrameSize holds any header of a stock client.
const MinFrameSize = 64 << 10

// MaxHTTPConnections is how many descriptors a Budget leaves to the HTTP port.
const MaxHTTPConnections = 128

const (
	// keptDescriptors are left to the store, to the HTTP port, and to telling connections that they are refused.
	keptDescriptors = 128 + MaxHTTPConnections + maxTurnedAway
	maxTurnedAway   = 32

	// A client is slow once it has taken slowTime to send a stride of a frame, or to
	// read one of an answer. It is closed if others are waiting for memory, and after stuckTime anyway.
	stride    = 256 << 10
	slowTime  = time.Second
	stuckTime = 30 * time.Second
	// sweepInterval is how often slow readers are looked for while memory is short.
	sweepInterval = 100 * time.Millisecond
)

// Limits bound what clients can make servers hold.
type Limits struct {
	MaxConnections int
	MaxFrameSize   int
	IdleTimeout    time.Duration
}

// DefaultLimits has RocketMQ's frame size and idle time. Clients send a heartbeat every 30 s.
var DefaultLimits = Limits{MaxConnections: 10_000, MaxFrameSize: wire.MaxFrameSize, IdleTimeout: 120 * time.Second}

// A Budget is what the connections of any number of servers share.
type Budget struct {
	Limits
	// Memory is the size of the pools together.
	Memory int64
	// Input is for read buffers and what a session keeps, output for reads of the store and
	// unsent records, and requests for those that have a goroutine of their own.
	input, output, requests pool
	// Frames is for all other unsent frames, and work for decoding bodies and building listings.
	frames, work pool
	// unlent counts the bytes of frames that are built, and wait for their pool.
	unlent  atomic.Int64
	sockets *budget.Sockets

	turnedAway atomic.Int32
	sweeping   atomic.Bool

	mu    sync.Mutex
	conns map[*Conn]struct{}
}

// NewBudget lends connections memory, beyond the little that each has of its own.
// It lowers MaxConnections to what the limit on descriptors allows.
func NewBudget(limits Limits, memory int64) *Budget {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // cannot fail with these arguments
	limits.MaxConnections = int(min(files.Cur-min(keptDescriptors, files.Cur/2), uint64(limits.MaxConnections)))
	b := &Budget{Limits: limits, Memory: memory, conns: map[*Conn]struct{}{}}
	b.input.init(b, memory*35/100)
	b.output.init(b, memory*30/100)
	b.requests.init(b, memory*20/100)
	b.frames.init(b, memory*10/100)
	b.work.init(b, memory*5/100)
	b.sockets = budget.NewSockets(memory/2, memoryTimeout+slowTime)
	return b
}

var defaultBudget = sync.OnceValue(func() *Budget { return NewBudget(DefaultLimits, 320<<20) })

func (b *Budget) enter(c *Conn) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.conns) >= b.MaxConnections {
		return false
	}
	b.conns[c] = struct{}{}
	return true
}

func (b *Budget) leave(c *Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.conns, c)
}

func (b *Budget) isShort() bool {
	return b.input.waiting.Load()+b.output.waiting.Load()+b.requests.waiting.Load()+b.frames.waiting.Load()+b.work.waiting.Load() > 0
}

// sweepSoon has slow readers closed, until nobody is waiting for memory.
func (b *Budget) sweepSoon() {
	if b.sweeping.CompareAndSwap(false, true) {
		time.AfterFunc(sweepInterval, b.sweep)
	}
}

func (b *Budget) sweep() {
	b.mu.Lock()
	for c := range b.conns {
		c.cutIfSlow()
	}
	b.mu.Unlock()
	if b.sweeping.Store(false); b.isShort() {
		b.sweepSoon()
	}
}
