package broker

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// proxyClientID is what every rocketmq-proxy calls itself in the heartbeats for its clients' transactions.
const proxyClientID = "rmq-proxy-producer-client"

// Transactions decides half messages. A Producer sends them.
type Transactions struct{ *state }

// End commits or rolls back a transaction. Commits enter their queues in the order of the calls.
func (t Transactions) End(ctx context.Context, user *auth.Principal, verdict transactions.Verdict) (Receipt, error) {
	if user.Allow(auth.AccessAnyTopic, nil) != nil {
		topic, err := t.topicOf(ctx, verdict.Handle)
		if err != nil {
			return Receipt{}, err
		}
		if err := user.AllowAt(auth.Publish, topic, verdict.Handle); err != nil {
			return Receipt{}, err
		}
	}
	receipt, err := t.checker.End(ctx, verdict)
	return Receipt{write: receipt}, err
}

func (t Transactions) topicOf(ctx context.Context, handle int64) (topic []byte, err error) {
	_, err = t.store.Transactions().Settle(ctx, handle, func(_ record.Record, q *store.Queue) (undecided store.Outcome, _ error) {
		topic = []byte(q.Topic().Name())
		return undecided, nil
	})
	if !errors.Is(err, store.ErrNotFound) {
		return topic, err
	}
	// A commit still counts after the checks have run out.
	var half store.Records
	defer half.Release()
	if err = t.store.Reader().ReadAnyAt(ctx, handle, &half); err != nil {
		return nil, notFoundAs(errs.TransactionNotFound, err)
	}
	err = mapped.Guard(func() { topic = bytes.Clone(half.List[0].Topic()) })
	return topic, err
}

// List returns the records of some undecided half messages, from a handle on.
func (t Transactions) List(ctx context.Context, user *auth.Principal, from int64) (records []byte, err error) {
	if err := user.Allow(auth.AccessAnyTopic, nil); err != nil {
		return nil, err
	}
	return t.checker.List(ctx, from)
}

// Resume makes a transaction that was given up undecided again, unless it has been decided since.
// It goes to the fallback topic if its own is unknown or deleted.
func (t Transactions) Resume(ctx context.Context, user *auth.Principal, logOffset int64, fallback string) (decided bool, err error) {
	if err := user.Allow(auth.AccessAnyTopic, nil); err != nil {
		return false, err
	}
	return t.checker.Resume(ctx, logOffset, fallback)
}

func newChecker(s *state) *transactions.Checker {
	t := Transactions{s}
	return &transactions.Checker{
		Config: s.config.Transactions, Store: s.store, Logger: s.logger, Producer: t.producerFor, Ended: t.count,
		GivenUpQueue: func(ctx context.Context) (*store.Queue, error) {
			topic, err := s.topics.Ensure(ctx, topics.Undecided, topics.Plain(1))
			if err != nil {
				return nil, err
			}
			return topic.Queues()[0], nil
		},
		Topic: func(name string) *store.Topic {
			if topic := s.topics.Find([]byte(name)); topic != nil {
				return topic.Topic
			}
			return nil
		},
	}
}

// producerFor picks the producer that is likeliest to know a transaction's outcome. Another
// member of the group may see nothing of a transaction that is still open, and roll it back.
func (t Transactions) producerFor(half *transactions.Origin) (_ transactions.Producer, isSender bool) {
	sender, clientID := t.senders.find(half)
	if sender != nil && t.senders.hasClientID(sender) {
		return sender.client, true
	}
	// Anybody can join a producer group, and a check shows the message.
	online := slices.DeleteFunc(t.producers.Members(half.Group), func(m Member) bool { return !t.mayPublish(m.Conn, half.Topic) })
	onSendersHost := func(m Member) bool { return m.Conn.client.Address().Addr() == half.Address.Addr() }
	if sender != nil {
		// rocketmq-proxy sends on a connection that has no heartbeats and drops checks, and listens on another.
		if i := slices.IndexFunc(online, func(m Member) bool { return m.ID == proxyClientID && onSendersHost(m) }); i >= 0 {
			sender = online[i].Conn
		}
		return sender.client, true
	}
	if len(online) == 0 {
		return nil, false
	}
	const sameHost, sameID = 1, 2
	likeness := func(m Member) (score int) {
		if onSendersHost(m) {
			score += sameHost
		}
		if m.ID == clientID {
			score += sameID
		}
		return score
	}
	best := slices.MaxFunc(online, func(a, b Member) int { return likeness(a) - likeness(b) })
	if likeness(best) >= sameID {
		return best.Conn.client, true // It is the most recently seen of that id.
	}
	online = slices.DeleteFunc(online, func(m Member) bool { return likeness(m) < likeness(best) })
	return online[rand.IntN(len(online))].Conn.client, false
}

// mayPublish reports whether a session's producer may write to a topic under the ACL as it is now.
func (t Transactions) mayPublish(s *Session, topic string) bool {
	acl := t.config.ACL
	return acl == nil || acl.Refresh(t.clientIDs.userOf(s), s.client.Address().Addr()).Allow(auth.Publish, []byte(topic)) == nil
}

func (t Transactions) count(stored *store.Topic, outcome transactions.Outcome) {
	switch topic := t.topics.Find([]byte(stored.Name())); {
	case topic == nil:
	case outcome == transactions.Committed:
		topic.Puts.Commits.Add(1)
	case outcome == transactions.RolledBack:
		topic.Puts.Rollbacks.Add(1)
	default:
		topic.Puts.GivenUp.Add(1)
	}
}

// awaitingRedrive counts the transactions that were given up, and that uringmq redrive has yet to pass.
func (t Transactions) awaitingRedrive() (count int64) {
	topic := t.topics.Find([]byte(topics.Undecided))
	if topic == nil {
		return 0
	}
	for _, q := range topic.Queues() {
		from, _ := t.offsets.Get(record.RedriveGroup, q)
		if from > q.Visible() { // The offset is from an earlier topic of that name.
			from = 0
		}
		if first, logOffset, err := q.Locate(from); err == nil && logOffset >= 0 {
			count += q.Visible() - first
		}
	}
	return count
}
