package broker

import (
	"context"
	"errors"
	"math"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxQueryCount is RocketMQ's limit on the results of a look-up by key.
const maxQueryCount = 64

func (s *session) queryMessage(request *wire.Command) error {
	args, header := wire.Args{Command: request}, request.Header
	query := store.KeyQuery{
		Key: args.Text("key"), From: args.IntOr("beginTimestamp", 64, 0), To: args.IntOr("endTimestamp", 64, math.MaxInt64),
		ReadLimits: store.ReadLimits{Count: int(min(args.IntOr("maxNum", 32, 0), maxQueryCount)), Bytes: store.MaxReadBytes},
	}
	if args.Err != nil {
		return args.Err
	}
	t, err := s.topic(request)
	if err != nil {
		return err
	}
	return s.later(header, func() error {
		return s.withResult(func(r *result) error {
			if err := t.QueryWithPending(context.Background(), query, &r.Records); err != nil {
				return err
			}
			code, remark := wire.Success, ""
			if len(r.List) == 0 {
				code, remark = wire.NotFound, "no message has that key in that span of time"
			}
			w := r.begin(header, code, remark)
			// The index is never behind the log.
			w.Int("indexLastUpdateTimestamp", s.store.LastStoreTime())
			w.Int("indexLastUpdatePhyoffset", s.store.Stats().LogEnd)
			s.writeResult(&w, r)
			return nil
		})
	})
}

func (s *session) viewMessage(request *wire.Command) error {
	args, header := wire.Args{Command: request}, request.Header
	logOffset := args.Int("offset", 64)
	if args.Err != nil {
		return args.Err
	}
	return s.later(header, func() error {
		return s.withRecordAt(logOffset, s.store.ViewAt, func(r *result) {
			w := r.begin(header, wire.Success, "")
			s.writeResult(&w, r)
		})
	})
}

// withRecordAt lends use the one record at a log offset that a client named.
func (s *session) withRecordAt(logOffset int64, read func(context.Context, int64, *store.Records) error, use func(*result)) error {
	return s.withResult(func(r *result) error {
		err := read(context.Background(), logOffset, &r.Records)
		if errors.Is(err, store.ErrNotFound) {
			return wire.Errorf(wire.SystemError, "%v", err)
		} else if err == nil {
			use(r)
		}
		return err
	})
}

// readPendingAgain fails for a timer that has come due since, because its record would no longer be the same.
func (s *session) readPendingAgain(logOffset int64, out *store.Records) error {
	err := s.store.ViewAt(context.Background(), logOffset, out)
	isPending := false
	if err == nil {
		err = mapped.Guard(func() { isPending = out.List[0].QueueOffset() == record.PendingOffset })
	}
	if err == nil && !isPending {
		return errors.New("a timer came due while the client was slow to read it")
	}
	return err
}
