package remoting

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxReads bounds the reads whose results one connection has yet to take.
const maxReads = 8

// A result is records on their way from the store to a client.
type result struct {
	store.Records
	header []byte
	views  [][]byte
	conn   *server.Conn
	// memory covers the records, and then the copy of what a slow client has yet to take.
	memory budget.Reservation
	// release is Release as a function value, which is made only once.
	release func()
}

var resultPool = sync.Pool{New: func() any {
	r := new(result)
	r.Reserve, r.release = r.reserve, r.Release
	return r
}}

func (r *result) reserve(bytes int) (err error) {
	r.memory.Release()
	if !r.NoWait {
		r.memory, err = r.conn.Memory.ReserveRecords(bytes)
		return err
	}
	// At most two reads of a connection do not wait, so small ones are covered as small responses are.
	if bytes <= budget.SmallMessage {
		return nil
	}
	var ok bool
	if r.memory, ok = r.conn.Memory.TryReserveRecords(bytes); !ok {
		return store.ErrWouldBlock
	}
	return nil
}

func (r *result) begin(request wire.Header, code int, remark string) wire.Builder {
	return wire.Begin(r.header[:0], request.Response(code), remark)
}

// results lends one connection a few results at a time, so that a client that does not read its responses stops causing reads.
type results struct {
	*frontEnd
	conn  *server.Conn
	turns chan struct{}
	// decoder says what the client can read.
	decoder atomic.Int32
}

// get waits for a turn. The caller must put the result back.
func (all *results) get() *result {
	if r := all.tryGet(); r != nil {
		return r
	}
	all.meters.AwaitingRead.Add(1)
	all.turns <- struct{}{}
	all.meters.AwaitingRead.Add(-1)
	return all.newResult()
}

// tryGet is get that returns nil if it would have to wait.
func (all *results) tryGet() *result {
	select {
	case all.turns <- struct{}{}:
		return all.newResult()
	default:
		return nil
	}
}

func (all *results) newResult() *result {
	r := resultPool.Get().(*result)
	r.conn = all.conn
	return r
}

func (all *results) put(r *result) {
	r.Release()
	r.memory.Release()
	clear(r.views)
	r.conn, r.memory = nil, budget.Reservation{}
	resultPool.Put(r)
	<-all.turns
}

// lend is the connection's broker.ReadBuffers.
func (all *results) lend(use func(*store.Records) error) error {
	r := all.get()
	defer all.put(r)
	return use(&r.Records)
}

// write finishes a response with the records as its body.
func (all *results) write(w *wire.Builder, r *result) {
	var positions []broker.Position
	if r.memory.IsOverflow() {
		positions = all.broker.Messages.Positions(r.List)
	}
	views := all.frame(w, r)
	if positions != nil {
		all.writeRereading(r, positions)
	} else {
		all.conn.WriteViews(views, r.release)
	}
}

// frame finishes a response with the records as its body, and returns its views.
func (all *results) frame(w *wire.Builder, r *result) [][]byte {
	adapt(r.List, all.decoder.Load())
	r.header = w.End(r.Size())
	r.views = append(r.views[:0], r.header)
	for _, view := range r.List {
		r.views = append(r.views, view)
	}
	return r.views
}

// writeRereading is for when memory is short. Records that the client is slow to take are dropped, and read again.
func (all *results) writeRereading(r *result, positions []broker.Position) {
	reserve := r.Reserve
	r.Reserve = nil // The connection finds the memory for these reads.
	all.conn.WritePreemptible(r.views, r.release, &r.memory, func(view int) ([]byte, error) {
		if view == 0 {
			return r.header, nil
		}
		if err := all.broker.Messages.Reread(context.Background(), positions[view-1], &r.Records); err != nil {
			return nil, err
		}
		adapt(r.List, all.decoder.Load())
		return r.List[0], nil
	})
	r.Reserve = reserve
}
