package budget

import (
	"context"
	"net"
)

// SmallMessage is the size up to which a request or a response needs no reservation.
const SmallMessage = 4 << 10

const (
	// goroutineCost is about the stack of a request's goroutine.
	goroutineCost = 8 << 10
	// maxListings is how many are built at once. The size of one is known only afterwards.
	maxListings = 2
	// maxUncovered bounds the responses that wait for memory, which no pool covers yet. A lone one may be larger.
	maxUncovered = 16 << 20
)

// An Account is one connection's use of a Budget. Its methods that return an error wait for at most MemoryTimeout, unless they say otherwise.
type Account struct {
	budget  *Budget
	ctx     context.Context
	client  Client
	errBusy error

	// input covers the buffers for requests, records the reads of the store until they are sent, and output all else that is unsent.
	input, records, output share
	// requests covers those that have a goroutine, and work the decoding of bodies and the building of listings.
	requests, work share
}

// Budget returns the budget that the account draws on.
func (a *Account) Budget() *Budget { return a.budget }

// ResizeInput makes r cover input buffers of size bytes. If that is beyond the connection's share, it reports false and changes nothing.
func (a *Account) ResizeInput(r *Reservation, size int) bool { return a.input.resize(r, int64(size)) }

// ReserveInput covers one large request while it arrives.
func (a *Account) ReserveInput(size int) (Reservation, error) { return a.input.reserve(int64(size)) }

// AwaitInput is ReserveInput without a timeout, for a request whose client would not learn of a failure.
func (a *Account) AwaitInput(size int) Reservation {
	r, _ := a.input.queue(context.Background(), int64(size), 0) // only its context can fail it
	return r
}

// IsInputWanted reports whether any connection waits for the memory to receive a request.
func (a *Account) IsInputWanted() bool { return a.input.pool.waiting.Load() > 0 }

// ReserveDecoding covers what a request's body takes once it is decoded.
func (a *Account) ReserveDecoding(size int) (Reservation, error) { return a.work.reserve(int64(size)) }

// ReserveRequest covers a request that gets a goroutine, and keeps size bytes.
// It needs no timeout: the holders finish or are closed, also when the server stops.
func (a *Account) ReserveRequest(size int) Reservation {
	r, _ := a.requests.reserveInOrder(context.Background(), int64(goroutineCost+size)) // only its context can fail it
	return r
}

// TryReserveCall covers a call of gRPC, or a large pop, without waiting. Only a brief one uses the overflow, for which others may wait.
func (a *Account) TryReserveCall(size int, isBrief bool) (r Reservation, ok bool) {
	if r, ok = a.requests.try(int64(size), isBrief); !ok {
		a.budget.CloseSlowClients()
	}
	return r, ok
}

// ReserveGoroutines covers a request that starts count goroutines.
func (a *Account) ReserveGoroutines(count int) (Reservation, error) {
	return a.work.reserve(int64(count) * goroutineCost)
}

// ReserveListing covers the building of a response that grows with the server's tables. Release it before the response is written.
func (a *Account) ReserveListing() (Reservation, error) {
	return a.work.reserve(a.work.pool.half / maxListings)
}

// ReserveOutput covers a message that has been built, until it is written.
func (a *Account) ReserveOutput(size int) (Reservation, error) {
	if size <= SmallMessage {
		return Reservation{}, nil
	}
	if r, ok := a.output.tryShared(int64(size)); ok {
		return r, nil
	}
	if !addWithin(&a.budget.uncovered, int64(size), max(maxUncovered, int64(size))) {
		return Reservation{}, a.errBusy
	}
	defer a.budget.uncovered.Add(-int64(size))
	return a.output.reserve(int64(size))
}

// TryReserveOutput covers a message of any size without waiting. It uses the overflow only if mayOverflow is set.
func (a *Account) TryReserveOutput(size int, mayOverflow bool) (r Reservation, ok bool) {
	if r, ok = a.output.tryShared(int64(size)); ok || !mayOverflow {
		return r, ok
	}
	if r, ok = a.output.tryOverflow(int64(size)); !ok {
		a.budget.CloseSlowClients()
	}
	return r, ok
}

// ReserveRecords covers a read of the store until its records are sent. It waits for as long as
// the connection lasts. The caller must have no other such reservation.
func (a *Account) ReserveRecords(size int) (Reservation, error) {
	if a.client.IsBroken() {
		return Reservation{}, net.ErrClosed
	}
	return a.records.reserveInOrder(a.ctx, int64(max(size, 1)))
}

// TryReserveRecords is ReserveRecords that never waits, and so never uses the overflow.
func (a *Account) TryReserveRecords(size int) (r Reservation, ok bool) {
	return a.records.tryShared(int64(size))
}

// AwaitRecords is ReserveRecords with a timeout, for a connection whose requests have no order.
func (a *Account) AwaitRecords(size int) (Reservation, error) { return a.records.reserve(int64(size)) }

// TryReserveRecordsWithOverflow is TryReserveRecords that also uses the overflow if mayOverflow is set.
func (a *Account) TryReserveRecordsWithOverflow(size int, mayOverflow bool) (r Reservation, ok bool) {
	return a.records.try(int64(size), mayOverflow)
}

// ReserveRecordsAgain is ReserveRecords for a response that gave up its memory halfway, and keeps its priority.
func (a *Account) ReserveRecordsAgain(size int, priority Priority) (Reservation, error) {
	if r, ok := a.records.tryShared(int64(size)); ok {
		return r, nil
	}
	return a.records.queue(a.ctx, int64(size), priority)
}
