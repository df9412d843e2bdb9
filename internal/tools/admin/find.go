package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/dump"
)

// maxMatches is the most that a broker gives for one key in one topic.
const maxMatches = 64

// A Message is a stored message, and the broker that has it.
type Message struct {
	Broker string `json:"broker"`
	dump.Message
	// Pending is true of a delayed message that is not due yet. Its offset is -1.
	Pending bool      `json:"pending,omitempty"`
	Due     time.Time `json:"due_time,omitzero"`
}

func (b *broker) describe(r record.Record) Message {
	m := Message{Broker: b.name, Message: dump.Describe(r, dump.DefaultInflateLimit), Pending: r.QueueOffset() == record.PendingOffset}
	if m.Pending {
		due, _ := strconv.ParseInt(m.Properties[record.PropertyPendingUntil], 10, 64) // 0 if the properties had no room for it
		m.Offset, m.Due = -1, timeOf(due)
		delete(m.Properties, record.PropertyPendingUntil)
	}
	return m
}

// A Search is for the message whose offset id is Key or, if there is none, for those with that key or unique key.
// An empty topic or time is no condition.
type Search struct {
	Key, Topic string
	From, To   time.Time
}

func (s Search) filter(topic, key string) *dump.Filter {
	return &dump.Filter{Topic: topic, Key: key, Queue: dump.AnyQueue, From: s.From, To: s.To}
}

// Find calls use for the messages, by topic and broker, oldest first.
func (c *Cluster) Find(ctx context.Context, s Search, use func(Message) error) error {
	return c.find(ctx, s, func(b *broker, r record.Record) error { return use(b.describe(r)) })
}

func (c *Cluster) find(ctx context.Context, s Search, use func(*broker, record.Record) error) error {
	b, r, err := c.findByOffsetID(ctx, s.Key)
	if err != nil {
		return err
	}
	if r != nil && s.filter(s.Topic, "").Selects(r) {
		return use(b, r)
	}
	topics := []string{s.Topic}
	if s.Topic == "" {
		if topics, err = c.topicNames(ctx, func(name string) bool { return !c.isSystemTopic(name) }); err != nil {
			return err
		}
	}
	for _, topic := range topics {
		if err := c.findByKey(ctx, s, topic, use); err != nil && (s.Topic != "" || !client.HasCode(err, wire.NoTopic)) {
			return err
		}
	}
	return nil
}

// findByOffsetID never dials the address in the id: a unique key looks the same, and spells a producer's address.
// It asks the brokers on that port, since a route may give a broker's host by another name.
func (c *Cluster) findByOffsetID(ctx context.Context, id string) (*broker, record.Record, error) {
	_, logOffset, _ := record.ParseOffsetID(id)
	for _, b := range c.brokers {
		if !b.mayHaveIssued(id) {
			continue
		}
		r, err := b.messageAt(ctx, logOffset)
		if client.HasCode(err, wire.SystemError) || errors.Is(err, record.ErrMalformed) {
			continue // no record starts there
		}
		if isLeftOut(err) {
			continue
		}
		if err != nil || strings.EqualFold(id, string(record.AppendOffsetID(nil, r.StoreHost(), r.LogOffset()))) {
			return b, r, err
		}
	}
	return nil, nil, nil
}

func (b *broker) messageAt(ctx context.Context, logOffset int64) (record.Record, error) {
	response, err := b.do(ctx, request(wire.ViewMessageByID, client.Fields{"offset": fmt.Sprint(logOffset)}))
	if err != nil {
		return nil, err
	}
	r, _, err := record.Parse(response.Body)
	return r, err
}

func (c *Cluster) findByKey(ctx context.Context, s Search, topic string, use func(*broker, record.Record) error) error {
	brokers, err := c.brokersOf(ctx, topic)
	if err != nil {
		return err
	}
	to := int64(math.MaxInt64)
	if !s.To.IsZero() {
		to = s.To.UnixMilli()
	}
	for _, b := range brokers {
		records, mayHaveMore, err := b.query(ctx, topic, s.Key, s.From, to)
		if err != nil && !isLeftOut(err) {
			return err
		}
		if mayHaveMore {
			c.warn(fmt.Sprintf("broker %q may have more in topic %q than it gives at once: narrow the search with --from and --to", b.name, topic))
		}
		slices.SortFunc(records, func(a, b record.Record) int { return cmp.Compare(a.LogOffset(), b.LogOffset()) })
		// Apache matches by the key's hash, and twice for a message that has the key twice.
		for _, r := range slices.CompactFunc(records, func(a, b record.Record) bool { return a.LogOffset() == b.LogOffset() }) {
			if s.filter(topic, s.Key).Selects(r) {
				if err := use(b, r); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// query returns the newest messages with a key, up to a time in Unix milliseconds. It may add some that do not match.
func (b *broker) query(ctx context.Context, topic, key string, from time.Time, to int64) (records []record.Record, mayHaveMore bool, err error) {
	const rounding = 1000 // Apache's index rounds times down to a second.
	response, err := b.do(ctx, request(wire.QueryMessage, client.Fields{
		"topic": topic, "key": key, "maxNum": fmt.Sprint(maxMatches), "beginTimestamp": fmt.Sprint(max(from.UnixMilli()-rounding, 0)), "endTimestamp": fmt.Sprint(to),
	}))
	if client.HasCode(err, wire.NotFound) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	if records, err = record.ParseAll(response.Body); err != nil {
		return nil, false, fmt.Errorf("broker %q: %w", b.name, err)
	}
	// Ours also stops where another message might not fit in the response.
	isFull := len(response.Body)+record.MaxBodySize+2*record.MaxPropertiesSize > store.MaxReadBytes
	return records, len(records) >= maxMatches || len(records) > 0 && isFull, nil
}
