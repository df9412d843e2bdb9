package remoting

import (
	"context"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

func recallMessage(s *session, r request) error {
	args := r.args()
	topic, handle := args.Text("topic"), args.Text("recallHandle")
	if args.Err != nil {
		return args.Err
	}
	return s.spawn(r, func() error {
		ctx, cancel := s.withTimeout(context.Background())
		defer cancel()
		id, receipt, err := s.broker.Messages.Recall(ctx, r.user, topic, handle)
		if err == nil {
			err = s.broker.Await(ctx, receipt)
		}
		if err == nil {
			return s.write(r.header, nil, wire.TextField("msgId", id), wire.TextField(record.PropertyRegion, broker.Region))
		}
		return withCode(err, wire.IllegalOperation, errs.Invalid, errs.MessageNotFound)
	})
}
