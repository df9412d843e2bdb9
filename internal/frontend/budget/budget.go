// Package budget bounds the connections and the memory that clients can make a process hold, whatever their protocol.
//
// All front ends share one Budget, which is divided into pools by purpose. Each connection has an Account, and takes
// a Reservation from a pool before it buffers more than a few KiB. Sockets does the same for the kernel's buffers.
//
// Three rules keep one client from starving the others:
//   - Half of each pool is shared without waiting, and a connection may have only a part of what is free there.
//   - A connection that gets no more of it queues for the other half, the overflow. It never waits for a pool's
//     overflow while the same request has part of it, so waits cannot deadlock.
//   - While anybody waits, clients that are slow to read their responses are closed.
package budget

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// MaxHTTPConnections is how many descriptors a Budget leaves to the HTTP port.
const MaxHTTPConnections = 128

const (
	// maxRejections bounds the connections beyond the limit that are being told so.
	maxRejections = 32
	// otherDescriptors are left to the store, to the HTTP port and to those connections.
	otherDescriptors = 128 + MaxHTTPConnections + maxRejections
	// sweepsPerTimeout is how often slow clients are looked for in one SlowTimeout.
	sweepsPerTimeout = 10
)

// Options are the limits of a Budget, apart from its size.
type Options struct {
	MaxConnections int
	// MemoryTimeout is how long a request waits for memory before it fails.
	MemoryTimeout time.Duration
	// SlowTimeout is how long a client may hold up one read or write while others wait for memory.
	SlowTimeout time.Duration
}

// DefaultOptions fail a request just before the 3 s after which clients give up.
var DefaultOptions = Options{MaxConnections: 10_000, MemoryTimeout: 2500 * time.Millisecond, SlowTimeout: time.Second}

// A Budget is what the connections of any number of servers share.
type Budget struct {
	Options
	// Memory is the size of the pools together.
	Memory  int64
	Sockets *Sockets

	// The fields of Account say what each pool is for.
	input, records, requests, output, work pool
	// uncovered counts the bytes of responses that have been built, and wait for the output pool.
	uncovered atomic.Int64

	rejections atomic.Int64
	sweeping   atomic.Bool

	mu       sync.Mutex
	accounts map[*Account]struct{}
}

// New returns a budget with pools of memory bytes, and half as much again for sockets.
// It lowers MaxConnections to what the limit on descriptors allows.
func New(options Options, memory int64) *Budget {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // it cannot fail with these arguments
	options.MaxConnections = int(min(files.Cur-min(otherDescriptors, files.Cur/2), uint64(options.MaxConnections)))
	b := &Budget{Options: options, Memory: memory, accounts: map[*Account]struct{}{}}
	// A socket that is unread only because its request waits for memory must not count as stalled.
	b.Sockets = NewSockets(memory/2, options.MemoryTimeout+options.SlowTimeout)
	b.input.init(memory * 35 / 100)
	b.records.init(memory * 30 / 100)
	b.requests.init(memory * 20 / 100)
	b.output.init(memory * 10 / 100)
	b.work.init(memory * 5 / 100)
	return b
}

// A Client is the front end's side of an Account.
type Client interface {
	// IsBroken reports whether a write has failed, after which no response is worth making.
	IsBroken() bool
	// AwaitWrite returns once the write in progress, if there is one, has ended.
	AwaitWrite()
	// CloseIfSlow ends the connection if a write has waited for SlowTimeout. It must not block.
	CloseIfSlow()
}

// Open returns the account of a new connection, or nil if MaxConnections are open. Ctx ends when the connection
// is ending. A wait for memory that fails returns errBusy, which tells a client of that protocol to try again.
func (b *Budget) Open(ctx context.Context, client Client, errBusy error) *Account {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.accounts) >= b.MaxConnections {
		return nil
	}
	a := &Account{budget: b, ctx: ctx, client: client, errBusy: errBusy}
	a.input.init(a, &b.input)
	a.records.init(a, &b.records)
	a.requests.init(a, &b.requests)
	a.output.init(a, &b.output)
	a.work.init(a, &b.work)
	b.accounts[a] = struct{}{}
	return a
}

// Close makes room for another connection. It does not release the account's reservations.
func (a *Account) Close() {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.accounts, a)
}

// CallShare is a little more than one connection can have of the memory for calls without the overflow.
func (b *Budget) CallShare() int64 { return b.requests.half / sharedDivisor }

// BeginRejection reports whether a connection that got no account may stay open to be told why. If so, EndRejection must follow.
func (b *Budget) BeginRejection() bool { return addWithin(&b.rejections, 1, maxRejections) }

// EndRejection says that such a connection has been closed.
func (b *Budget) EndRejection() { b.rejections.Add(-1) }

// CloseSlowClients looks for slow clients soon, and again for as long as anybody waits for memory.
// A front end also calls it when a limit of its own is reached, which such clients may have filled.
func (b *Budget) CloseSlowClients() {
	if b.sweeping.CompareAndSwap(false, true) {
		time.AfterFunc(b.SlowTimeout/sweepsPerTimeout, b.sweep)
	}
}

func (b *Budget) sweep() {
	b.mu.Lock()
	for a := range b.accounts {
		a.client.CloseIfSlow()
	}
	b.mu.Unlock()
	b.sweeping.Store(false)
	for _, p := range []*pool{&b.input, &b.records, &b.requests, &b.output, &b.work} {
		if p.waiting.Load() > 0 {
			b.CloseSlowClients()
		}
	}
}
