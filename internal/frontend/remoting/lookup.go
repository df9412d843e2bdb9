package remoting

import (
	"context"
	"math"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func queryMessage(s *session, r request) error {
	args, topic := r.args(), string(r.Field("topic"))
	query := store.KeyQuery{
		Key: args.Text("key"), From: args.IntOr("beginTimestamp", 64, 0), To: args.IntOr("endTimestamp", 64, math.MaxInt64),
		ReadLimits: store.ReadLimits{Count: int(args.IntOr("maxNum", 32, 0))},
	}
	if args.Err != nil {
		return args.Err
	}
	return s.query(r, func() error {
		found := s.results.get()
		defer s.results.put(found)
		if err := s.broker.Messages.FindByKey(context.Background(), r.user, topic, query, &found.Records); err != nil {
			return err
		}
		code, remark := wire.Success, ""
		if len(found.List) == 0 {
			code, remark = wire.NotFound, "no message has that key in that span of time"
		}
		storeTime, logOffset := s.broker.Messages.Indexed()
		w := found.begin(r.header, code, remark)
		w.Int("indexLastUpdateTimestamp", storeTime)
		w.Int("indexLastUpdatePhyoffset", logOffset)
		s.results.write(&w, found)
		return nil
	})
}

func viewMessage(s *session, r request) error {
	args := r.args()
	logOffset := args.Int("offset", 64)
	if args.Err != nil {
		return args.Err
	}
	return s.query(r, func() error {
		found := s.results.get()
		defer s.results.put(found)
		if err := s.broker.Messages.FindAt(context.Background(), r.user, logOffset, &found.Records); err != nil {
			return err
		}
		w := found.begin(r.header, wire.Success, "")
		s.results.write(&w, found)
		return nil
	})
}
