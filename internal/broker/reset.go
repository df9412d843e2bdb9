package broker

import (
	"context"
	"strconv"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A reset moves a group to a time, which is the end if negative, or in one queue to an offset.
type reset struct {
	group, topic string
	queues       []*store.Queue
	at, offset   int64
	onlyBack     bool
}

func (s *session) resetOffset(request *wire.Command) error {
	if s.config.Side != nil {
		return errSlave
	}
	args, header := wire.Args{Command: request}, request.Header
	r := reset{group: groupIn(&args, "group"), at: args.Int("timestamp", 64), offset: args.IntOr("offset", 64, -1)}
	queueID := args.IntOr("queueId", 32, -1)
	if args.Err != nil {
		return args.Err
	}
	t, err := s.topic(request)
	if err != nil {
		return err
	}
	if r.topic = t.Name(); queueID < 0 {
		// Tools leave isForce false when they name a queue, so it counts only here.
		r.queues, r.offset, r.onlyBack = t.Queues()[:t.ReadQueues], -1, request.Is("isForce", "false")
	} else if q, err := t.Queue(queueID); err == nil {
		r.queues = []*store.Queue{q}
	} else {
		return err
	}
	if !isSystemGroup(r.group) && !s.settings.Has(r.group) && s.offsets.Topics(r.group) == nil && s.consumers.Members(r.group) == nil {
		return wire.Errorf(wire.NoGroup, "group %s does not exist", r.group)
	}
	_ = s.settings.Ensure(&s.patience, r.group) // retention goes by listed groups; the save fails for the same reasons
	return s.spawn(header, func() error {
		body, err := s.applyReset(&r)
		if err != nil {
			return err
		}
		return s.answer(header, body)
	})
}

func (b *Broker) applyReset(r *reset) (body []byte, err error) {
	var targets []offsets.Target
	var table wire.QueueTable[int64]
	for _, q := range r.queues {
		position, err := r.target(q)
		if err != nil {
			return nil, err
		}
		if committed, known := b.offsets.Get(r.group, q); r.onlyBack && known && committed <= position {
			position = committed
		} else {
			targets = append(targets, offsets.Target{Queue: q, Position: position})
		}
		table = append(table, wire.QueueRow[int64]{Queue: b.messageQueue(r.topic, q.ID()), Value: position})
	}
	body = append(table.AppendTo([]byte(`{"offsetTable":`)), '}')

	if b.consumers.Mode(r.group).IsBroadcast() { // each member keeps its own offsets
		return body, b.tellMembers(r, body, listForCpp(table))
	}
	if err := b.offsets.Reset(r.group, targets); err != nil {
		return nil, err
	}
	for _, target := range targets {
		b.stats.ForgetPulled(r.topic, r.group, target.Queue.ID())
	}
	b.groupAltered(r.group)
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	ticket, err := b.offsets.Save(ctx)
	if err == nil {
		err = b.store.Await(ctx, ticket)
	}
	if err != nil {
		return nil, wire.Errorf(wire.Unavailable, "the reset is in effect, but the disk has not confirmed it: %v", err)
	}
	return body, nil
}

// listForCpp is the table as a list. The C++ client reads plain JSON, in which a queue cannot be a key.
func listForCpp(table wire.QueueTable[int64]) []byte {
	type entry struct {
		wire.MessageQueue
		Offset int64 `json:"offset"`
	}
	list := make([]entry, len(table))
	for i, row := range table {
		list[i] = entry{row.Queue, row.Value}
	}
	return wire.AppendJSON(nil, map[string][]entry{"offsetTable": list})
}

// tellMembers waits for none of them to read, and names the first that cannot be told.
func (b *Broker) tellMembers(r *reset, table, list []byte) (failure error) {
	for _, c := range b.consumers.Members(r.group) {
		body := table
		if c.Language == "CPP" {
			body = list
		}
		err := c.Conn.conn.Notify(wire.ResetClientOffset, body, wire.TextField("topic", r.topic), wire.TextField("group", r.group),
			wire.TextField("timestamp", strconv.FormatInt(r.at, 10)), wire.TextField("isForce", "true"))
		if err != nil && failure == nil {
			failure = wire.Errorf(wire.SystemError, "the reset has not reached every member: %q has missed it: %v", c.ID, err)
		}
	}
	return failure
}

func (r *reset) target(q *store.Queue) (int64, error) {
	oldest, end, err := q.Bounds(context.Background())
	switch {
	case err != nil:
		return 0, err
	case r.offset == -1 && r.at < 0:
		return end, nil
	case r.offset == -1:
		return q.Search(context.Background(), r.at)
	case r.offset < oldest || r.offset > end:
		return 0, wire.Errorf(wire.SystemError, "offset %d is not between %d and %d", r.offset, oldest, end)
	}
	return r.offset, nil
}
