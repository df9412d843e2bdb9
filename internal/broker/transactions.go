package broker

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/uringmq/uringmq/internal/groups"
	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/internal/topics"
	"github.com/uringmq/uringmq/internal/transactions"
)

// endTransaction runs in the connection's goroutine, so commits enter their queues in the order they arrived.
func (s *session) endTransaction(request *remoting.Command) error {
	args := remoting.Args{Command: request}
	verdict := transactions.Verdict{
		Handle: args.Int("commitLogOffset", 64), Outcome: args.Int("commitOrRollback", 32), Group: args.Text("producerGroup"),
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

func (b *Broker) newChecker() *transactions.Checker {
	return &transactions.Checker{
		Config: b.config.Transactions, Store: b.store, Logger: b.logger, Decided: b.countVerdict,
		Producer: func(group, topic string) func(record.Record) {
			// Anybody can join a producer group, and a check shows the message.
			online := slices.DeleteFunc(b.producers.Clients(group), func(c groups.Client[*session]) bool {
				return c.Member.conn.MayPublish != nil && !c.Member.conn.MayPublish([]byte(topic))
			})
			if len(online) == 0 {
				return nil
			}
			return online[rand.IntN(len(online))].Member.askAbout
		},
		Graveyard: func(ctx context.Context) (*store.Queue, error) {
			t, err := b.topics.Ensure(ctx, topics.Undecided, topics.Plain(1))
			if err != nil {
				return nil, err
			}
			return t.Queues()[0], nil
		},
	}
}

// askAbout has the producer answer with a verdict of its own.
func (s *session) askAbout(half record.Record) {
	key := string(half.Properties().Get(record.PropertyUniqueKey))
	s.conn.Tell(remoting.CheckTransaction, half,
		remoting.TextField("commitLogOffset", strconv.FormatInt(half.LogOffset(), 10)), remoting.TextField("tranStateTableOffset", "0"),
		remoting.TextField("msgId", key), remoting.TextField("transactionId", key),
		remoting.TextField("offsetMsgId", string(record.AppendOffsetID(nil, half.StoreHost(), half.LogOffset()))),
		remoting.TextField("topic", string(half.Topic())), remoting.TextField("bname", s.config.Name))
}
