package broker

import (
	"context"
	"sync"

	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A result is records on their way from the store to a client.
type result struct {
	store.Records
	header []byte
	views  [][]byte
	conn   *server.Conn
	// memory covers the records, and then the copy of what a slow client has yet to take.
	memory server.Hold
}

var results = sync.Pool{New: func() any {
	r := new(result)
	r.Reserve = func(bytes int) (err error) {
		r.memory.Release()
		r.memory, err = r.conn.HoldOutput(bytes)
		return err
	}
	return r
}}

// withResult lends use one of the connection's few results, so that a client
// that does not read its answers stops causing reads.
func (s *session) withResult(use func(*result) error) error {
	select {
	case s.reads <- struct{}{}:
	default:
		s.config.AwaitingRead.Add(1)
		s.reads <- struct{}{}
		s.config.AwaitingRead.Add(-1)
	}
	r := results.Get().(*result)
	r.conn = s.conn
	defer func() {
		r.Release()
		r.memory.Release()
		r.conn, r.memory = nil, server.Hold{}
		results.Put(r)
		<-s.reads
	}()
	return use(r)
}

func (r *result) begin(request wire.Header, code int, remark string) wire.Builder {
	return wire.Begin(r.header[:0], request.Response(code), remark)
}

// writeResult finishes an answer with the records as its body.
func (s *session) writeResult(w *wire.Builder, r *result) {
	var positions []position
	if r.memory.IsReserved() {
		positions = s.positionsOf(r.List)
	}
	s.adapt(r.List)
	r.views = append(r.views[:0], nil)
	for _, view := range r.List {
		r.views = append(r.views, view)
	}
	r.header = w.End(r.Size())
	r.views[0] = r.header
	if positions != nil {
		s.writeYielding(r, positions)
	} else {
		s.conn.WriteViews(r.views, r.Release)
	}
	clear(r.views)
}

// A position is where a record of a result can be read again. Queue is nil if its topic is gone.
type position struct {
	queue                  *store.Queue
	queueOffset, logOffset int64
}

func (s *session) positionsOf(records []record.Record) []position {
	positions := make([]position, len(records))
	// The write meets the same fault, and ends the connection.
	_ = mapped.Guard(func() {
		for i, r := range records {
			positions[i] = position{queueOffset: r.QueueOffset(), logOffset: r.LogOffset()}
			if t := s.topics.Find(r.Topic()); t != nil {
				positions[i].queue, _ = t.Queue(int64(r.QueueID())) // without one, the log is asked
			}
		}
	})
	return positions
}

// writeYielding is for when memory is short. Records that the client is slow to take are dropped, and read again.
func (s *session) writeYielding(r *result, positions []position) {
	reserve := r.Reserve
	r.Reserve = nil // the connection finds the memory for these reads
	s.conn.WriteYielding(r.views, r.Release, &r.memory, func(view int) ([]byte, error) {
		if view == 0 {
			return r.header, nil
		}
		if err := s.readAgain(positions[view-1], &r.Records); err != nil {
			return nil, err
		}
		s.adapt(r.List)
		return r.List[0], nil
	})
	r.Reserve = reserve
}

// readAgain tries the queue first, whose reads need no disk for recent messages. A held message is in none.
func (s *session) readAgain(at position, out *store.Records) error {
	if at.queueOffset == record.PendingOffset {
		return s.readPendingAgain(at.logOffset, out)
	}
	found := false
	if at.queue != nil && at.queue.Read(context.Background(), at.queueOffset, store.ReadLimits{Count: 1}, nil, out) == nil {
		_ = mapped.Guard(func() { found = len(out.List) == 1 && out.List[0].LogOffset() == at.logOffset })
	}
	if found {
		return nil
	}
	return s.store.ReadAnyAt(context.Background(), at.logOffset, out)
}
