package broker

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A new group starts at the first message of a young queue, unless it asks for a time. RocketMQ does so
// while that message is likely in memory, and send-then-subscribe programs rely on it.
const (
	youngQueueBytes = 4 << 30
	// youngQueueAge is for a log that grows by those bytes before clients have refreshed their routes.
	youngQueueAge = 5 * time.Minute
)

func (s *session) updateConsumerOffset(request *wire.Command) error {
	args := wire.Args{Command: request}
	group, position := groupOf(&args), args.Int("commitOffset", 64)
	_, q, err := s.queue(&args)
	if err != nil {
		return err
	}
	if position < 0 {
		return wire.Errorf(wire.BadParameter, "commitOffset is %d: it cannot be negative", position)
	}
	if err := s.admitGroup(group); err != nil {
		return err
	}
	if err := s.checkWithin(q, position); err != nil {
		return err
	}
	if err := s.offsets.Set(group, q, position); err != nil {
		return err
	}
	_ = s.settings.Ensure(&s.patience, group) // the save fails for the same reasons
	ticket, err := s.offsets.Save(&s.patience)
	if err == nil {
		s.replyOnceStored(request, ticket)
	}
	return err
}

// checkWithin refuses a position from which a group would skip the messages that get the next offsets.
// A slave cannot tell, since the consumer may have had more from the master.
func (s *session) checkWithin(q *store.Queue, position int64) error {
	if position <= q.Visible() || s.config.Side != nil {
		return nil
	}
	_, end, err := q.Bounds(&s.patience)
	if err == nil && position > end {
		return wire.Errorf(wire.BadParameter, "commitOffset is %d, but queue %d of topic %s ends at %d", position, q.ID(), q.Topic().Name(), end)
	}
	return err
}

func (s *session) queryConsumerOffset(request *wire.Command) error {
	args := wire.Args{Command: request}
	group := groupOf(&args)
	_, q, err := s.queue(&args)
	if err != nil {
		return err
	}
	// Tools that only look at a group set this field.
	header, isConsumer := request.Header, !request.Is("setZeroIfNotFound", "false")
	position, known := s.offsets.Get(group, q)
	if isConsumer {
		member, _ := s.consumers.Membership(s, group, q.Topic().Name())
		position, known = s.offsets.Begin(group, member.PushID(), q)
	}
	// A group has seen none of its retries. Left to itself, Java starts them at their end if it starts at a time.
	known = known || isConsumer && strings.HasPrefix(q.Topic().Name(), record.RetryPrefix)
	mayBeZero := isConsumer && !s.consumers.Mode(group).StartsAtTime()
	// Java 4 clients take any failure for "no offset", and skip to the queue's end.
	hangUp := func(err error) error {
		s.logger.Error("closing a connection: cannot tell where a group stands", "group", group, "error", err)
		s.conn.Hangup()
		return nil
	}
	return s.later(header, func() (err error) {
		if !known && mayBeZero {
			if known, err = s.isYoung(q); err != nil {
				return hangUp(err)
			}
		}
		if !known {
			return wire.Errorf(wire.NotFound, "group %s has no offset in this queue", group)
		}
		s.writeNumber(header, "offset", position)
		return nil
	})
}

func (s *session) isYoung(q *store.Queue) (young bool, err error) {
	err = s.withResult(func(r *result) error {
		err := q.Read(context.Background(), 0, store.ReadLimits{Count: 1}, nil, &r.Records)
		if errors.Is(err, store.ErrOutOfRange) {
			return nil
		}
		young = len(r.List) == 0 || s.store.Stats().LogEnd-r.List[0].LogOffset() <= youngQueueBytes ||
			s.store.Now().Sub(time.UnixMilli(r.List[0].StoreTime())) <= youngQueueAge
		return err
	})
	return young, err
}

func (s *session) writeNumber(request wire.Header, name string, value int64) {
	w := wire.Begin(nil, request.Response(wire.Success), "")
	w.Int(name, value)
	s.conn.Write(w.End(0))
}

// describeQueue answers the requests for one figure of a queue.
func (s *session) describeQueue(request *wire.Command) error {
	args, header := wire.Args{Command: request}, request.Header
	var at int64
	if header.Code == wire.SearchOffsetByTime {
		at = args.Int("timestamp", 64)
	}
	upper := request.Is("boundaryType", "UPPER")
	_, q, err := s.queue(&args)
	if err != nil {
		return err
	}
	return s.later(header, func() error {
		ctx := context.Background()
		oldest, end, err := q.Bounds(ctx)
		name, value := "offset", end
		switch {
		case err != nil:
		case header.Code == wire.GetMinOffset:
			value = oldest
		case header.Code == wire.GetEarliestStoreTime:
			name = "timestamp"
			value, err = s.storeTimeAt(q, oldest)
		case header.Code == wire.SearchOffsetByTime && upper:
			value, err = q.Search(ctx, min(at, 1<<62)+1)
			value = max(value-1, oldest)
		case header.Code == wire.SearchOffsetByTime:
			value, err = q.Search(ctx, at)
		}
		if err == nil {
			s.writeNumber(header, name, value)
		}
		return err
	})
}

// storeTimeAt is -1 for an offset that has no message, as in RocketMQ.
func (s *session) storeTimeAt(q *store.Queue, offset int64) (int64, error) {
	storeTime := int64(-1)
	err := s.withResult(func(r *result) error {
		err := q.Read(context.Background(), offset, store.ReadLimits{Count: 1}, nil, &r.Records)
		if len(r.List) > 0 {
			storeTime = r.List[0].StoreTime()
		} else if errors.Is(err, store.ErrOutOfRange) {
			return nil
		}
		return err
	})
	return storeTime, err
}
