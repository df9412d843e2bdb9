package load

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// pullWait is how long a stock consumer lets a broker park its pull.
const pullWait = 15 * time.Second

type brokerTarget struct {
	id      *identity.Identity
	address string
	topics  Topics
	// headers, one for each queue, are shared by all links.
	headers []header
}

// Broker is the broker at address, which must have the topics. It serves one Generator.
func Broker(id *identity.Identity, address string, topics Topics) Target {
	return &brokerTarget{id: id, address: address, topics: topics}
}

func (t Topics) clientQueue(queue int) client.Queue {
	topic, id := t.locate(queue)
	return client.Queue{Topic: topic, ID: id}
}

type brokerReader struct {
	*socket
	topics   Topics
	response wire.Command
}

func (b *brokerTarget) reader(ctx context.Context) (reader, error) {
	s, err := dial(ctx, b.id, b.address)
	return &brokerReader{socket: s, topics: b.topics}, err
}

// receive waits for the next response, whose code must be success or one of also.
func (r *brokerReader) receive(also ...int) error {
	for {
		ok, err := r.responses.Next(&r.response)
		switch code := r.response.Code; {
		case err != nil:
			return err
		case !ok:
			if err := r.flush(); err != nil {
				return err
			}
			if err := r.wait(); err != nil {
				return err
			}
		case !r.response.IsResponse():
		case code == wire.Success || slices.Contains(also, code):
			return nil
		default:
			return &wire.Error{Code: code, Remark: escape.Line(string(r.response.Remark))}
		}
	}
}

func (r *brokerReader) number(name string) (int64, error) {
	args := wire.Args{Command: &r.response}
	return args.Int(name, 64), args.Err
}

func (r *brokerReader) visitBody(see visit) (err error) {
	for rest := r.response.Body; len(rest) > 0; {
		var m record.Record
		if m, rest, err = record.Parse(rest); err != nil {
			return err
		}
		see(m.QueueOffset(), string(m.Properties().Get(record.PropertyUniqueKey)), m.Body())
	}
	return nil
}

func (r *brokerReader) end(queue int) (int64, error) {
	r.out = r.topics.clientQueue(queue).Request(wire.GetMaxOffset).Signed(r.credentials).Encode(r.out)
	if err := r.receive(); err != nil {
		return 0, err
	}
	return r.number("offset")
}

// pull asks under the queue's number, by which the response is known.
func (r *brokerReader) pull(queue int, from int64, count int, wait time.Duration) {
	request := r.topics.clientQueue(queue).PullRequest(from, count, "*", wait)
	request.Opaque = int32(queue)
	r.out = request.Signed(r.credentials).Encode(r.out)
}

func (r *brokerReader) receivePull(see visit) (next int64, err error) {
	if err := r.receive(wire.NothingNew, wire.PullAgain, wire.OffsetMoved); err != nil {
		return 0, err
	}
	next, err = r.number("nextBeginOffset")
	return next, cmp.Or(err, r.visitBody(see))
}

func (r *brokerReader) read(queue int, from int64, count int, see visit) (next int64, expired bool, err error) {
	r.pull(queue, from, count, 0)
	next, err = r.receivePull(see)
	return next, r.response.Code == wire.OffsetMoved, err
}

func (r *brokerReader) follow(starts map[int]int64, ready func(), newWatcher func() *watcher) error {
	for queue, from := range starts {
		r.pull(queue, from, pullCount, pullWait)
	}
	err := r.flush()
	ready()
	w := newWatcher()
	for see := w.see; err == nil; w.flush() {
		var next int64
		if next, err = r.receivePull(see); err == nil {
			queue := int(r.response.Opaque)
			if _, asked := starts[queue]; !asked {
				return fmt.Errorf("a response names pull %d, which was not sent", queue)
			}
			r.pull(queue, next, pullCount, pullWait)
		}
	}
	return err
}

func (r *brokerReader) query(queue int, key string, see visit) error {
	topic, _ := r.topics.locate(queue)
	r.out = client.Request{Header: wire.Header{Code: wire.QueryMessage}, Fields: client.Fields{
		"topic": topic, "key": key, "maxNum": strconv.Itoa(pullCount), "beginTimestamp": "0", "endTimestamp": strconv.Itoa(math.MaxInt64),
	}}.Signed(r.credentials).Encode(r.out)
	if err := r.receive(wire.NotFound); err != nil {
		return err
	}
	return r.visitBody(see)
}

func (r *brokerReader) indexed(queue int, uniqueKey string) (found bool, err error) {
	err = r.query(queue, uniqueKey, func(_ int64, key string, _ []byte) { found = found || key == uniqueKey })
	return found, err
}
