package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// lockQueues takes or frees locks. A queue that does not exist is not granted.
func (s *session) lockQueues(request *wire.Command) error {
	var body struct {
		Group    string              `json:"consumerGroup"`
		ClientID string              `json:"clientId"`
		Queues   []wire.MessageQueue `json:"mqSet"`
	}
	if err := decodeBody(request, &body); err != nil {
		return err
	}
	if err := cmp.Or(checkGroup(body.Group), checkClientID(body.ClientID)); err != nil {
		return err
	}
	var held []*store.Queue
	var noRoom error
	granted, now := []wire.MessageQueue{}, time.Now()
	for _, named := range body.Queues {
		t := s.topics.Find([]byte(named.Topic))
		if t == nil {
			continue
		}
		q, err := t.Queue(int64(named.ID))
		if err != nil {
			continue
		}
		if request.Code == wire.UnlockQueues {
			s.locks.Unlock(body.Group, q, body.ClientID)
			continue
		}
		priority := quota.Normal
		if _, isMember := s.consumers.Membership(s, body.Group, named.Topic); isMember {
			priority = quota.High
		}
		ok, err := s.locks.Lock(body.Group, q, body.ClientID, now, priority)
		noRoom = cmp.Or(noRoom, err)
		if ok {
			granted, held = append(granted, named), append(held, q)
		}
	}
	if request.Code == wire.UnlockQueues {
		_, _ = s.locks.Save(&s.patience) // losing it only delays the next holder
		return s.reply(request, nil)
	}
	// An error would take from the client the locks that it has renewed.
	if noRoom != nil && len(granted) == 0 {
		return overLimit("memory", wire.SystemError, "there is no room for another lock of group %s: %v", body.Group, noRoom)
	}
	answer := wire.AppendJSON(nil, map[string][]wire.MessageQueue{"lockOKMQSet": granted})
	// A renewal must not wait for the disk, or a stall would stop every orderly consumer.
	if !slices.ContainsFunc(held, func(q *store.Queue) bool { return !s.locks.IsConfirmed(body.Group, q) }) {
		return s.reply(request, answer)
	}
	// Consumers must be able to drain a store that is full or has failed, so then the lock is in memory alone.
	ticket, err := s.locks.Save(&s.patience)
	if errors.Is(err, context.DeadlineExceeded) {
		return err
	} else if err != nil {
		return s.reply(request, answer)
	}
	header := request.Header
	return s.later(header, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		if err := s.store.Await(ctx, ticket); errors.Is(err, context.DeadlineExceeded) {
			return s.timeout()
		}
		s.locks.Confirm(body.Group, held, body.ClientID)
		return s.answer(header, answer)
	})
}
