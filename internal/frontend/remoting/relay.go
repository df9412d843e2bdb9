package remoting

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// This file has the requests that one client makes of another, through the broker.

const (
	// relayTimeout and statusTimeout are RocketMQ's.
	relayTimeout  = 10 * time.Second
	statusTimeout = 5 * time.Second
	// maxRelayedBytes bounds the requests that wait for a client's response, on all connections.
	maxRelayedBytes = 64 << 20
	// clientShare is the part of those that may wait for one client, where each request counts as minRelayedSize or more.
	clientShare    = 4
	minRelayedSize = 4 << 10
)

func relayLimit(s *session) int64 { return min(maxRelayedBytes, s.conn.Memory.Budget().Memory/2) }

// addWithin adds size to a total, unless that would pass the limit. The first is always taken.
func addWithin(total *atomic.Int64, size, limit int64) bool {
	if sum := total.Add(size); sum > limit && sum > size {
		total.Add(-size)
		return false
	}
	return true
}

// spawnRelay is spawn for a request that keeps a copy of its bytes until another client has responded.
func spawnRelay(s *session, r request, run func(kept *wire.Command) error) error {
	size := int64(len(r.Body) + r.FieldsSize())
	if limit := relayLimit(s); !addWithin(&s.relayed, size, limit) {
		return wire.Errorf(wire.Busy, "%d bytes are waiting for clients' responses, which is the limit (--memory)", limit)
	}
	kept := r.Clone()
	return s.spawn(r, func() error {
		defer s.relayed.Add(-size)
		return run(kept)
	})
}

// call makes a request of another client, on behalf of the session's.
func call(s *session, to broker.Client, timeout time.Duration, code int, body []byte, fields ...wire.Field) (*wire.Command, error) {
	other, ok := to.(*peer)
	if !ok {
		return nil, errs.Unreachable.Errorf("the client at %s does not speak Remoting", to.Address())
	}
	size := int64(len(body))
	for _, f := range fields {
		size += int64(len(f.Value))
	}
	size = max(size, minRelayedSize)
	if limit := relayLimit(s) / clientShare; !addWithin(&other.relayed, size, limit) {
		return nil, wire.Errorf(wire.Busy, "%d bytes are waiting for the responses of the client at %s, which is the limit for one (--memory)", limit, to.Address())
	}
	defer other.relayed.Add(-size)
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	response, err := other.conn.Outbox.RoundTrip(ctx, code, body, fields...)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, wire.Errorf(wire.ClientTimeout, "the client at %s has not responded in %v", to.Address(), timeout)
	case err != nil:
		return nil, errs.Unreachable.Errorf("no response from the client at %s: %v", to.Address(), err)
	case response.Code != wire.Success:
		return nil, &wire.Error{Code: response.Code, Remark: escape.Line(string(response.Remark))}
	}
	return response, nil
}

// forward passes a request to the consumer that it names, and the response back unread.
func forward(s *session, from origin, kept *wire.Command) error {
	args := wire.Args{Command: kept}
	consumer, err := s.broker.Groups.Member(from.user, args.Text("consumerGroup"), args.Text("clientId"))
	if err := cmp.Or(args.Err, err); err != nil {
		return err
	}
	// Only the fields that consumers read are passed on: names from a client could need escaping.
	fields := []wire.Field{wire.TextField("brokerName", s.settings.Name)}
	for _, name := range []string{"consumerGroup", "clientId", "jstackEnable", "msgId", "topic"} {
		if value := kept.Field(name); value != nil {
			fields = append(fields, wire.Field{Name: []byte(name), Value: value})
		}
	}
	response, err := call(s, consumer, relayTimeout, kept.Code, kept.Body, fields...)
	if err != nil {
		return err
	}
	return s.write(from.header, response.Body)
}

func runningInfo(s *session, r request, _ broker.Status) error {
	return spawnRelay(s, r, func(kept *wire.Command) error { return forward(s, r.origin, kept) })
}

func consumeDirectly(s *session, r request, _ broker.Status) error {
	const sizeIPv4, sizeIPv6 = 16, 28
	id, err := hex.AppendDecode(nil, r.Field("msgId"))
	if err != nil || len(id) != sizeIPv4 && len(id) != sizeIPv6 {
		return errs.Invalid.Errorf("msgId %.64q is not an offset id", r.Field("msgId"))
	}
	return spawnRelay(s, r, func(kept *wire.Command) error {
		err := s.results.lend(func(found *store.Records) error {
			if err := s.broker.Messages.ReadAt(context.Background(), r.user, int64(be.Uint64(id[len(id)-8:])), found); err != nil {
				return err
			}
			return mapped.Guard(func() { kept.Body = bytes.Clone(found.List[0]) })
		})
		if err != nil {
			return err
		}
		s.relayed.Add(int64(len(kept.Body)))
		defer s.relayed.Add(-int64(len(kept.Body)))
		return forward(s, r.origin, kept)
	})
}

// consumerStatus asks a group's members, or one of them, where they stand. As
// in RocketMQ, one that does not say is left out.
func consumerStatus(s *session, r request) error {
	args := r.args()
	group, topic, only := args.Text("group"), args.Text("topic"), string(r.Field("clientAddr"))
	members, err := s.broker.Groups.MembersToAsk(r.user, group, topic)
	if err := cmp.Or(args.Err, err); err != nil {
		return err
	}
	if members == nil {
		return errs.Unreachable.Errorf("the consumer group %s is not online", group)
	}
	members = slices.DeleteFunc(members, func(m broker.Member) bool { return only != "" && m.ID != only })
	return s.query(r, func() error {
		memory, err := s.conn.Memory.ReserveGoroutines(len(members))
		if err != nil {
			return err
		}
		entries := make([][]byte, len(members))
		var asking sync.WaitGroup
		for i, m := range members {
			asking.Go(func() {
				response, err := call(s, m.Conn.Client(), statusTimeout, wire.GetClientOffsets, nil, wire.TextField("topic", topic), wire.TextField("group", group))
				if err != nil {
					return
				}
				if table, err := wire.ParseQueueTable[int64](response.Body, "messageQueueTable"); err == nil {
					entries[i] = table.AppendTo(append(wire.AppendJSON(nil, m.ID), ':'))
				}
			})
		}
		asking.Wait()
		memory.Release()
		entries = slices.DeleteFunc(entries, func(entry []byte) bool { return entry == nil })
		return s.write(r.header, slices.Concat([]byte(`{"consumerTable":{`), bytes.Join(entries, []byte{','}), []byte("}}")))
	})
}
