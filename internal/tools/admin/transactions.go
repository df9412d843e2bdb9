package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A Selection is the undecided transactions that meet all its conditions. An empty one is no condition.
type Selection struct {
	Group, Topic, ID string
	SentBefore       time.Time
}

func (s Selection) selects(m Message) bool {
	return (s.Topic == "" || s.Topic == m.Topic) && (s.Group == "" || s.Group == m.Properties[record.PropertyProducerGroup]) &&
		(s.ID == "" || strings.EqualFold(s.ID, m.ID) || s.ID == m.Properties[record.PropertyUniqueKey]) &&
		(s.SentBefore.IsZero() || m.BornMillis <= s.SentBefore.UnixMilli())
}

// Undecided calls use for each selected transaction. With record.FlagCommitted or record.FlagRolledBack
// as the outcome, it first ends the transaction on the producer's behalf.
func (c *Cluster) Undecided(ctx context.Context, s Selection, outcome int, use func(Message) error) error {
	for _, b := range c.brokers {
		err := b.eachHalf(ctx, func(half record.Record) error {
			m := b.describe(half)
			if !s.selects(m) {
				return nil
			}
			if outcome != 0 {
				if err := b.endTransaction(ctx, half, half.LogOffset(), outcome); err != nil {
					return err
				}
			}
			return use(m)
		})
		if client.HasCode(err, wire.UnknownRequest) {
			c.warn(fmt.Sprintf("broker %q cannot list its transactions, so they are left out", b.name))
		} else if err != nil && !isLeftOut(err) {
			return err
		}
	}
	return nil
}

func (b *broker) eachHalf(ctx context.Context, use func(record.Record) error) error {
	for from := int64(0); ; {
		response, err := b.do(ctx, request(wire.ListTransactions, client.Fields{"offset": fmt.Sprint(from)}))
		if err != nil {
			return err
		}
		halves, err := record.ParseAll(response.Body)
		if err != nil || len(halves) == 0 {
			return err
		}
		for _, half := range halves {
			if half.LogOffset() < from {
				return fmt.Errorf("broker %q lists its transactions out of order", b.name)
			}
			if err := use(half); err != nil {
				return err
			}
			from = half.LogOffset() + 1
		}
	}
}

func (b *broker) endTransaction(ctx context.Context, half record.Record, handle int64, outcome int) error {
	_, err := b.do(ctx, request(wire.EndTransaction, client.Fields{
		"producerGroup": string(half.Properties().Get(record.PropertyProducerGroup)), "msgId": string(half.Properties().Get(record.PropertyUniqueKey)),
		"commitLogOffset": fmt.Sprint(handle), "commitOrRollback": fmt.Sprint(outcome),
	}))
	return err
}

// GivenUp calls use for each transaction that was given up and has not been sent back.
func (c *Cluster) GivenUp(ctx context.Context, use func(Message) error) error {
	return c.eachGivenUp(ctx, func(q Queue, r record.Record) error { return use(q.broker.describe(r)) })
}

// A Resumption says what becomes of transactions that were given up.
type Resumption struct {
	// Commit delivers them. Otherwise their producers are asked again.
	Commit bool
	// Topic is for those whose own is unknown or deleted.
	Topic string
}

// Resume makes those transactions undecided again, and calls use for each once that is done. One that its
// producer has decided meanwhile is skipped. The offset moves as in Redrive.
func (c *Cluster) Resume(ctx context.Context, how Resumption, use func(Message) error) error {
	return c.eachGivenUp(ctx, func(q Queue, r record.Record) error {
		ctx, m := context.WithoutCancel(ctx), q.broker.describe(r)
		response, err := q.broker.do(ctx, request(wire.ResumeTransaction, client.Fields{"msgId": m.ID, "topic": how.Topic}))
		decided := err == nil && response.Is("decided", "true")
		if err == nil && how.Commit && !decided {
			err = q.broker.commitResumed(ctx, r, response)
		}
		if err == nil {
			err = q.broker.commit(ctx, redriveGroup, q.queue(), r.QueueOffset()+1)
		}
		switch {
		case err != nil:
			return fmt.Errorf("the transaction at offset %d is still to be sent back: %w", r.QueueOffset(), err)
		case decided:
			c.warn(fmt.Sprintf("transaction %s has been decided since it was given up, so it is passed over", m.ID))
			return nil
		}
		return use(m)
	})
}

func (b *broker) commitResumed(ctx context.Context, givenUp record.Record, resumed *wire.Command) error {
	if resumed.Field("decided") == nil { // Apache's gives it a new handle, and does not say which
		return fmt.Errorf("broker %q will ask the producer again, but takes no commit in its place", b.name)
	}
	return b.endTransaction(ctx, givenUp, transactions.Handle(givenUp), record.FlagCommitted)
}

func (c *Cluster) eachGivenUp(ctx context.Context, use func(Queue, record.Record) error) error {
	queues, err := c.Queues(ctx, topics.Undecided)
	if client.HasCode(err, wire.NoTopic) {
		return nil
	}
	for i := 0; err == nil && i < len(queues); i++ {
		err = readDeadLetters(ctx, queues[i], use)
	}
	return err
}
