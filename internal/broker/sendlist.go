package broker

import (
	"context"
	"unsafe"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A SendList gathers ordinary sends, of any number of clients, so that they share one reservation in the log
// and touch the shared meters once. They are stored in the order in which they were added. It is for one
// goroutine at a time, which calls Add, then Submit or TrySubmit, then Outcome for each send, and then Reset.
type SendList struct {
	// producer has no session, which only the sends that Add turns down would need.
	producer Producer
	appends  store.AppendList
	sends    []listedSend
	messages []record.Message
}

type listedSend struct {
	topic     *topics.Topic
	queue     *store.Queue
	kind      stats.MessageType
	messages  []record.Message
	uniqueKey []byte
}

// NewSendList returns an empty list.
func (b *Broker) NewSendList() *SendList {
	l := &SendList{appends: b.store.NewAppendList()}
	l.producer.init(b.state, nil)
	return l
}

// IsFull reports whether the list should be submitted before it gets more.
func (l *SendList) IsFull() bool { return l.appends.IsFull() }

// Add takes a send that needs only an append to a queue that exists, and keeps its bytes until Reset. It never waits.
// Any other send, and one that is not valid, is for Producer.Send, once the list is submitted. Its messages may have been changed.
func (l *SendList) Add(user *auth.Principal, request *SendRequest) bool {
	p, s := &l.producer, send{SendRequest: request}
	properties, first := len(p.properties), len(l.messages)
	if p.dedup == nil && p.admit(user, &s) == nil && s.topic != nil && !p.isSlow(&s) {
		l.messages = append(l.messages, s.Messages...)
		if q, err := p.route(&s); err == nil && l.appends.Add(q, l.messages[first:]) {
			l.sends = append(l.sends, listedSend{s.topic, q, s.kind, l.messages[first:], s.uniqueKey})
			return true
		}
	}
	clear(l.messages[first:])
	p.properties, l.messages = p.properties[:properties], l.messages[:first]
	return false
}

// Submit waits only for room in the write buffer. The list must not be empty.
func (l *SendList) Submit(ctx context.Context) { l.appends.Submit(ctx) }

// TrySubmit is Submit for the owner of a lane. It does nothing and reports false if that would wait, or if any send would fail.
func (l *SendList) TrySubmit(lane *flush.Lane) bool { return l.appends.TrySubmit(lane) }

// Outcome counts the ith send, and gives what Producer.Send would have returned for it.
func (l *SendList) Outcome(i int, sent *Sent) error {
	receipt, err := l.appends.Outcome(i)
	if err != nil {
		return err
	}
	p, s := &l.producer, &l.sends[i]
	p.count(s.topic, s.kind, s.queue, s.messages, receipt)
	sent.Receipt, sent.QueueID, sent.QueueOffset, sent.IDs, sent.UniqueKey = Receipt{receipt, true}, s.queue.ID(), receipt.QueueOffset, p.ids, s.uniqueKey
	return nil
}

// Topic names the topic of the ith send.
func (l *SendList) Topic(i int) string { return l.sends[i].topic.Name() }

// Reset empties the list.
func (l *SendList) Reset() {
	l.producer.Flush()
	l.appends.Reset()
	clear(l.sends)
	clear(l.messages)
	l.producer.properties, l.sends, l.messages = l.producer.properties[:0], l.sends[:0], l.messages[:0]
}

// Memory is the size of the list's buffers.
func (l *SendList) Memory() int {
	return l.producer.memory() + l.appends.Memory() + cap(l.sends)*int(unsafe.Sizeof(listedSend{})) + cap(l.messages)*int(unsafe.Sizeof(record.Message{}))
}
