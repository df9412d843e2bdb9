package broker

import (
	"sync"

	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/server"
	"github.com/uringmq/uringmq/internal/store"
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
	r.Reserve = func(bytes int) error {
		r.memory.Release()
		r.memory = r.conn.HoldOutput(bytes)
		return nil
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

func (r *result) begin(request remoting.Header, code int, remark string) remoting.Builder {
	return remoting.Begin(r.header[:0], request.Response(code), remark)
}

// writeResult finishes an answer with the records as its body.
func (s *session) writeResult(w *remoting.Builder, r *result) {
	s.adapt(r.List)
	r.views = append(r.views[:0], nil)
	for _, record := range r.List {
		r.views = append(r.views, record)
	}
	r.header = w.End(r.Size())
	r.views[0] = r.header
	s.conn.WriteViews(r.views, r.Release)
	clear(r.views)
}
