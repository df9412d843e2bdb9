package broker

import (
	"context"
	"strconv"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// endTransaction runs in the connection's goroutine, so commits enter their queues in the order they arrived.
func (s *session) endTransaction(request *wire.Command) error {
	args := wire.Args{Command: request}
	verdict := transactions.Verdict{
		Handle: args.Int("commitLogOffset", 64), Outcome: args.Int("commitOrRollback", 32), Group: string(request.Field("producerGroup")),
		MessageID: string(request.Field("msgId")), TransactionID: string(request.Field("transactionId")),
	}
	if args.Err != nil {
		return args.Err
	}
	ticket, err := s.checker.End(&s.patience, verdict)
	if err == nil {
		s.replyOnceStored(request, ticket)
	}
	return err
}

// prepare submits a half message, and notes this connection as the one to ask about it.
func (s *session) prepare(q *store.Queue, half *record.Message, checkAt int64) (store.Receipt, error) {
	ticket, err := q.Prepare(&s.patience, half, checkAt)
	if err == nil {
		s.senders.sent(s, half.Properties.Get(record.PropertyProducerGroup), ticket.LogOffset)
	}
	return ticket, err
}

func (b *Broker) newChecker() *transactions.Checker {
	return &transactions.Checker{
		Config: b.config.Transactions, Store: b.store, Logger: b.logger, Producer: b.producerFor, Ended: b.countOutcome,
		GivenUpQueue: func(ctx context.Context) (*store.Queue, error) {
			t, err := b.topics.Ensure(ctx, topics.Undecided, topics.Plain(1))
			if err != nil {
				return nil, err
			}
			return t.Queues()[0], nil
		},
		Topic: func(name string) *store.Topic {
			if t := b.topics.Find([]byte(name)); t != nil {
				return t.Topic
			}
			return nil
		},
	}
}

// CheckTransaction has the producer answer with a verdict of its own.
func (s *session) CheckTransaction(half record.Record) bool {
	key := string(half.Properties().Get(record.PropertyUniqueKey))
	return s.conn.Post(wire.CheckTransaction, half,
		wire.TextField("commitLogOffset", strconv.FormatInt(half.LogOffset(), 10)), wire.TextField("tranStateTableOffset", "0"),
		wire.TextField("msgId", key), wire.TextField("transactionId", key),
		wire.TextField("offsetMsgId", string(record.AppendOffsetID(nil, half.StoreHost(), half.LogOffset()))),
		wire.TextField("topic", string(half.Topic())), wire.TextField("bname", s.config.Name))
}

// Activity grows whenever requests arrive on the connection.
func (s *session) Activity() int64 { return s.sender.reads.Load() }

// listTransactions answers with some undecided half messages, from a handle on.
func (s *session) listTransactions(request *wire.Command) error {
	args, header := wire.Args{Command: request}, request.Header
	from := args.IntOr("offset", 64, 0)
	if args.Err != nil {
		return args.Err
	}
	return s.listLater(header, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
		defer cancel()
		return s.checker.List(ctx, from)
	})
}

// resumeTransaction makes a transaction that was given up undecided again.
func (s *session) resumeTransaction(request *wire.Command) error {
	id := request.Field("msgId")
	logOffset, err := strconv.ParseUint(string(id[max(len(id)-16, 0):]), 16, 63)
	if err != nil {
		return wire.Errorf(wire.BadParameter, "msgId %.64q is not an offset id", id)
	}
	header, topic := request.Header, string(request.Field("topic"))
	return s.spawn(header, func() error {
		ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
		defer cancel()
		decided, err := s.checker.Resume(ctx, int64(logOffset), topic)
		if err != nil || header.IsOneWay() {
			return err
		}
		w := wire.Begin(nil, header.Response(wire.Success), "")
		w.Text("decided", strconv.FormatBool(decided))
		s.conn.Write(w.End(0))
		return nil
	})
}
