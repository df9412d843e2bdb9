package remoting

import (
	"strconv"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// endTransaction runs in the connection's goroutine, so commits enter their queues in the order they arrived.
func endTransaction(s *session, r request) error {
	args := r.args()
	verdict := transactions.Verdict{
		Handle: args.Int("commitLogOffset", 64), Outcome: args.Int("commitOrRollback", 32), Group: string(r.Field("producerGroup")),
		MessageID: string(r.Field("msgId")), TransactionID: string(r.Field("transactionId")),
	}
	if args.Err != nil {
		return args.Err
	}
	receipt, err := s.broker.Transactions.End(&s.deadline, r.user, verdict)
	if err == nil {
		s.respondOnceStored(r, receipt)
	}
	return err
}

func listTransactions(s *session, r request) error {
	args := r.args()
	from := args.IntOr("offset", 64, 0)
	if args.Err != nil {
		return args.Err
	}
	return s.queryListing(r, func() ([]byte, error) {
		ctx, cancel := s.withTimeout(s.ctx)
		defer cancel()
		return s.broker.Transactions.List(ctx, r.user, from)
	})
}

func resumeTransaction(s *session, r request) error {
	id, topic := r.Field("msgId"), string(r.Field("topic"))
	logOffset, err := strconv.ParseUint(string(id[max(len(id)-16, 0):]), 16, 63)
	if err != nil {
		return errs.Invalid.Errorf("msgId %.64q is not an offset id", id)
	}
	return s.spawn(r, func() error {
		ctx, cancel := s.withTimeout(s.ctx)
		defer cancel()
		decided, err := s.broker.Transactions.Resume(ctx, r.user, int64(logOffset), topic)
		if err != nil {
			return err
		}
		return s.write(r.header, nil, wire.TextField("decided", strconv.FormatBool(decided)))
	})
}
