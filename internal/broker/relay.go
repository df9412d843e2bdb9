package broker

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
)

const (
	// relayTimeout and statusTimeout are RocketMQ's.
	relayTimeout  = 10 * time.Second
	statusTimeout = 5 * time.Second
	// maxRelayedBytes bounds the requests that wait for a client's answer, on all connections.
	maxRelayedBytes = 64 << 20
	// askedShare is the part of those that may wait for one client, where each request counts as minAskedSize or more.
	askedShare   = 4
	minAskedSize = 4 << 10
)

func (s *session) relayLimit() int64 { return min(maxRelayedBytes, s.conn.Budget().Memory/2) }

// addWithin adds size to a total, unless that would pass the limit. The first is always taken.
func addWithin(total *atomic.Int64, size, limit int64) bool {
	if sum := total.Add(size); sum > limit && sum > size {
		total.Add(-size)
		return false
	}
	return true
}

// relay is spawn for a request that keeps its bytes until another client has answered.
func (s *session) relay(request *wire.Command, answer func(kept *wire.Command) error) error {
	size := int64(len(request.Body) + request.FieldsSize())
	if limit := s.relayLimit(); !addWithin(&s.relayed, size, limit) {
		return wire.Errorf(wire.Busy, "%d bytes are waiting for clients' answers, which is the limit (--memory)", limit)
	}
	kept := request.Clone()
	return s.spawn(request.Header, func() error {
		defer s.relayed.Add(-size)
		return answer(kept)
	})
}

// ask calls another client on behalf of this one.
func (s *session) ask(other *session, timeout time.Duration, code int, body []byte, fields ...wire.Field) (*wire.Command, error) {
	size := int64(len(body))
	for _, f := range fields {
		size += int64(len(f.Value))
	}
	size = max(size, minAskedSize)
	if limit := s.relayLimit() / askedShare; !addWithin(&other.asked, size, limit) {
		return nil, wire.Errorf(wire.Busy, "%d bytes are waiting for the answers of the client at %s, which is the limit for one (--memory)", limit, other.conn.Remote)
	}
	defer other.asked.Add(-size)
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	response, err := other.conn.Call(ctx, code, body, fields...)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, wire.Errorf(wire.ClientTimeout, "the client at %s has not answered in %v", other.conn.Remote, timeout)
	case err != nil:
		return nil, wire.Errorf(wire.SystemError, "no answer from the client at %s: %v", other.conn.Remote, err)
	case response.Code != wire.Success:
		return nil, &wire.Error{Code: response.Code, Remark: escape.Line(string(response.Remark))}
	}
	return response, nil
}

// forward passes a request to the consumer that it names, and the answer back unread.
func (s *session) forward(request *wire.Command) error {
	args := wire.Args{Command: request}
	group, clientID := groupOf(&args), args.Text("clientId")
	if args.Err != nil {
		return args.Err
	}
	clients := s.consumers.Members(group)
	i := slices.IndexFunc(clients, func(c groups.Member[*session]) bool { return c.ID == clientID })
	if i < 0 {
		return wire.Errorf(wire.SystemError, "the consumer %q of group %s is not online", clientID, group)
	}
	// Only the fields that consumers read are passed on: names from a client could need escaping.
	fields := []wire.Field{wire.TextField("brokerName", s.config.Name)}
	for _, name := range []string{"consumerGroup", "clientId", "jstackEnable", "msgId", "topic"} {
		if value := request.Field(name); value != nil {
			fields = append(fields, wire.Field{Name: []byte(name), Value: value})
		}
	}
	response, err := s.ask(clients[i].Conn, relayTimeout, request.Code, request.Body, fields...)
	if err != nil {
		return err
	}
	return s.answer(request.Header, response.Body)
}

func (s *session) runningInfo(request *wire.Command) error { return s.relay(request, s.forward) }

func (s *session) consumeDirectly(request *wire.Command) error {
	const sizeIPv4, sizeIPv6 = 16, 28
	id, err := hex.AppendDecode(nil, request.Field("msgId"))
	if err != nil || len(id) != sizeIPv4 && len(id) != sizeIPv6 {
		return wire.Errorf(wire.BadParameter, "msgId %.64q is not an offset id", request.Field("msgId"))
	}
	return s.relay(request, func(kept *wire.Command) error {
		var fault error
		err := s.withRecordAt(int64(be.Uint64(id[len(id)-8:])), s.store.ReadAnyAt, func(r *result) {
			fault = mapped.Guard(func() { kept.Body = bytes.Clone(r.List[0]) })
		})
		if err = errors.Join(err, fault); err != nil {
			return err
		}
		defer s.relayed.Add(-int64(len(kept.Body)))
		s.relayed.Add(int64(len(kept.Body)))
		return s.forward(kept)
	})
}

// consumerStatus asks a group's members, or one of them, where they stand. As
// in RocketMQ, one that does not say is left out.
func (s *session) consumerStatus(request *wire.Command) error {
	args, header := wire.Args{Command: request}, request.Header
	group, topic, only := groupIn(&args, "group"), args.Text("topic"), string(request.Field("clientAddr"))
	if args.Err != nil {
		return args.Err
	}
	if _, err := s.topic(request); err != nil {
		return err
	}
	clients := slices.CompactFunc(s.consumers.Members(group), func(a, b groups.Member[*session]) bool { return a.ID == b.ID })
	if clients == nil {
		return wire.Errorf(wire.SystemError, "the consumer group %s is not online", group)
	}
	clients = slices.DeleteFunc(clients, func(c groups.Member[*session]) bool { return only != "" && c.ID != only })
	return s.later(header, func() error {
		memory, err := s.conn.HoldGoroutines(len(clients))
		if err != nil {
			return err
		}
		members := make([][]byte, len(clients))
		var asking sync.WaitGroup
		for i, c := range clients {
			asking.Go(func() {
				response, err := s.ask(c.Conn, statusTimeout, wire.GetClientOffsets, nil, wire.TextField("topic", topic), wire.TextField("group", group))
				if err != nil {
					return
				}
				if table, err := wire.ParseQueueTable[int64](response.Body, "messageQueueTable"); err == nil {
					members[i] = table.AppendTo(append(wire.AppendJSON(nil, c.ID), ':'))
				}
			})
		}
		asking.Wait()
		memory.Release()
		members = slices.DeleteFunc(members, func(member []byte) bool { return member == nil })
		return s.answer(header, slices.Concat([]byte(`{"consumerTable":{`), bytes.Join(members, []byte{','}), []byte("}}")))
	})
}
