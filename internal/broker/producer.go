package broker

import (
	"context"
	"crypto/rand"
	"net/netip"
	"strings"
	"unsafe"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Producer stores one client's messages.
type Producer struct {
	*state
	session *Session

	// These are reused from send to send.
	properties record.Properties
	ids        []MessageID
	lastTopic  topics.Cursor
	// uniqueKey is random, and counts up for each message that came without one.
	uniqueKey [16]byte
	nextQueue int

	// counters gather a run of sends of one type to one topic, so that they touch the shared meters once.
	counters    stats.SendCounters
	countedIn   *stats.TopicMeters
	countedType stats.MessageType
	// totals does the same for the broker's own meter.
	totals stats.Totals
}

// A SendRequest is one message, or a batch that is stored whole or not at all. Send keeps none of its bytes.
type SendRequest struct {
	Topic []byte
	// QueueID is negative if any queue will do.
	QueueID int64
	// Messages are changed in place.
	Messages      []record.Message
	ProducerGroup []byte
	// NewTopicQueues, if positive, lets the send make its topic, with up to so many queues.
	NewTopicQueues int64
	// MaxRetries is for a send to a retry topic. If it is negative, the group's own limit applies.
	MaxRetries int64

	// BatchSize is the size of a batch as the client encoded it, and 0 for a single message.
	BatchSize int
	// BatchProperties go into each message of a batch.
	BatchProperties record.Properties
}

func (r *SendRequest) isBatch() bool { return r.BatchSize > 0 }

// Sent says where a request's messages are. Its slices are valid until the next Send, and while the request's bytes are.
type Sent struct {
	Receipt
	QueueID int
	// QueueOffset is that of the first message.
	QueueOffset int64
	IDs         []MessageID
	// UniqueKey is that of the message, or of the batch.
	UniqueKey []byte
	// RecallHandle is set for a timer, and is what Messages.Recall takes.
	RecallHandle string
}

// A MessageID names a message by where it is stored.
type MessageID struct {
	StoreHost netip.AddrPort
	LogOffset int64
}

// A send is a request with what the broker has found out about it.
type send struct {
	*SendRequest
	topic     *topics.Topic
	uniqueKey []byte
	kind      stats.MessageType
	// toGroupTopic says that the message is a retry or a dead letter, for which the limits of a new message do not apply.
	toGroupTopic bool
	// isPrepared is the client's flag, and isHalf says that the send does begin a transaction.
	isPrepared, isHalf bool
	delayed, ordered   bool
	// cancels says that the send only recalls a timer.
	cancels bool
}

func (p *Producer) init(all *state, s *Session) {
	p.state, p.session = all, s
	_, _ = rand.Read(p.uniqueKey[:]) // It never fails.
}

// Send submits the messages, and waits only for room in the write buffer. They are stored once the receipt completes.
func (p *Producer) Send(ctx context.Context, user *auth.Principal, request *SendRequest) (Sent, error) {
	s := send{SendRequest: request}
	p.properties = p.properties[:0]
	if err := p.admit(user, &s); err != nil {
		return Sent{}, err
	}
	if s.cancels {
		return p.cancel(ctx, &s)
	}
	if s.topic == nil {
		var err error
		if s.topic, err = p.makeTopic(ctx, &s); err != nil {
			return Sent{}, err
		}
	}
	q, err := p.route(&s)
	if err != nil {
		return Sent{}, err
	}
	if p.isSlow(&s) {
		return p.sendSlow(ctx, &s, q)
	}
	receipt, err := q.Submit(ctx, s.Messages)
	if err != nil {
		return Sent{}, err
	}
	return p.sent(&s, q, receipt), nil
}

// admit checks and prepares a send, and finds its topic if that exists. A topic is made only for a send that is otherwise good.
func (p *Producer) admit(user *auth.Principal, s *send) error {
	s.toGroupTopic = !s.isBatch() && record.IsGroupTopic(s.Topic)
	if err := user.Allow(auth.Publish, s.Topic); err != nil {
		return err
	}
	if err := p.check(s); err != nil {
		return err
	}
	if err := p.prepare(s); err != nil {
		return err
	}
	// A broker that is being drained still takes its consumers' retries and dead letters.
	if !p.permission.allows(topics.PermWrite) && !s.toGroupTopic {
		return p.errNotWritable(s.Topic)
	}
	s.topic = p.topics.FindAgain(s.Topic, &p.lastTopic)
	return nil
}

// isSlow reports whether a send needs more than an append to its queue.
func (p *Producer) isSlow(s *send) bool {
	return s.delayed || s.isHalf || s.cancels || p.dedup != nil || s.Topic[0] == record.RetryPrefix[0]
}

func (p *Producer) check(s *send) error {
	if err := p.config.checkReplicas(); err != nil {
		return err
	}
	switch {
	case len(s.Messages) == 0 || len(s.Messages) > 1 && !s.isBatch():
		return errs.InvalidMessage.Errorf("the request has %d messages: it must have one, or be a batch of some", len(s.Messages))
	case s.toGroupTopic && record.IsPopRetryTopic(string(s.Topic)):
		return errs.Forbidden.Errorf("only the broker stores messages in %.255q: send to the group's own retry topic", string(s.Topic))
	case s.toGroupTopic: // The original may have been part of a batch, or accepted under a higher limit.
		return nil
	case s.isBatch():
		return p.config.checkSize(s.BatchSize)
	case len(s.Messages[0].Body) == 0:
		return errs.InvalidMessage.Errorf("the body is empty")
	}
	return p.config.checkSize(len(s.Messages[0].Body))
}

// route picks the send's queue.
func (p *Producer) route(s *send) (*store.Queue, error) {
	t := s.topic
	if t.Perm&topics.PermWrite == 0 || t.WriteQueues == 0 {
		return nil, errs.Forbidden.Errorf("topic %s is not writable", t.Name())
	}
	id := s.QueueID
	// Behind rocketmq-proxy no heartbeat makes the retry topic, so a consumer picks a queue from the route for new topics.
	if id < 0 || s.toGroupTopic && id >= int64(t.WriteQueues) && strings.HasPrefix(t.Name(), record.RetryPrefix) {
		p.nextQueue++
		id = int64(p.nextQueue % t.WriteQueues)
	}
	if count := max(t.ReadQueues, t.WriteQueues); id >= int64(count) {
		return nil, topics.UnknownQueue(t.Name(), id, count)
	}
	return t.Queue(id)
}

func (p *Producer) makeTopic(ctx context.Context, s *send) (*topics.Topic, error) {
	name, queues := string(s.Topic), int(min(s.NewTopicQueues, int64(p.config.DefaultQueues)))
	if err := record.CheckTopic(name); err != nil {
		return nil, errs.Invalid.Wrap(err)
	}
	if group, isRetry := strings.CutPrefix(name, record.RetryPrefix); isRetry {
		if err := p.admitGroup(group); err != nil {
			return nil, err
		}
		if p.settings.Has(group) {
			return p.retryTopic(ctx, group)
		}
	}
	ensure := p.topics.EnsureForClient
	switch {
	case name == p.config.Name: // It has a route already, and mqadmin's probes send to it.
		ensure, queues = p.topics.Ensure, 1
	case !p.config.AutoCreateTopics:
		return nil, errs.TopicNotFound.Errorf("topic %s does not exist, and the broker makes none by itself: use uringmq topic create", name)
	case queues <= 0:
		return nil, errs.TopicNotFound.Errorf("topic %s does not exist", name)
	case s.QueueID >= int64(queues):
		return nil, topics.UnknownQueue(name, s.QueueID, queues)
	}
	t, err := ensure(ctx, name, topics.Plain(queues))
	if err == nil {
		p.offsets.AfterCreation(t.Topic)
	}
	return t, err
}

// sent counts the messages that were submitted to q, and describes them.
func (p *Producer) sent(s *send, q *store.Queue, receipt store.Receipt) Sent {
	p.count(s.topic, s.kind, q, s.Messages, receipt)
	return Sent{Receipt{receipt, true}, q.ID(), receipt.QueueOffset, p.ids, s.uniqueKey, ""}
}

// count also puts the messages' ids in p.ids.
func (p *Producer) count(t *topics.Topic, kind stats.MessageType, q *store.Queue, messages []record.Message, receipt store.Receipt) {
	p.ids = p.ids[:0]
	logOffset, bytes := receipt.LogOffset, 0
	for i := range messages {
		m := &messages[i]
		p.ids = append(p.ids, MessageID{m.StoreHost, logOffset})
		size := m.Size(q.Topic().Name())
		logOffset, bytes = store.NextLogOffset(logOffset, size), bytes+size
	}
	if p.countedIn != t.Puts || p.countedType != kind {
		p.flushTopic()
		p.countedIn, p.countedType = t.Puts, kind
	}
	p.counters.Count(int64(len(messages)), int64(bytes))
}

func (p *Producer) flushTopic() {
	if p.countedIn != nil {
		p.countedIn.AddSends(p.countedType, &p.counters)
		p.totals = p.totals.Plus(p.counters.Totals)
		p.countedIn, p.counters = nil, stats.SendCounters{}
	}
}

// Flush ends a run of sends, such as those that arrived together. It adds them to the broker's meters.
func (p *Producer) Flush() {
	if p.countedIn != nil {
		p.flushTopic()
		p.stats.Puts.Add(p.totals)
		p.totals = stats.Totals{}
	}
}

func (p *Producer) memory() int {
	return cap(p.properties) + cap(p.ids)*int(unsafe.Sizeof(MessageID{}))
}

func (p *Producer) shrink() { p.properties, p.ids, p.lastTopic = nil, nil, topics.Cursor{} }
