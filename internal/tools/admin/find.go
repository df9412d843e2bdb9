package admin

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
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
	b, r, err := c.findByOffsetID(ctx, s.Key)
	if err != nil {
		return err
	}
	if r != nil && s.filter(s.Topic, "").Selects(r) {
		return use(b.describe(r))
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
	port, logOffset, ok := parseOffsetID(id)
	for _, b := range c.brokers {
		if !ok || !strings.HasSuffix(b.address, fmt.Sprint(":", port)) {
			continue
		}
		r, err := b.messageAt(ctx, logOffset)
		if client.HasCode(err, wire.SystemError) || errors.Is(err, record.ErrMalformed) {
			continue // no record starts there
		}
		if err != nil || strings.EqualFold(id, string(record.AppendOffsetID(nil, r.StoreHost(), r.LogOffset()))) {
			return b, r, err
		}
	}
	return nil, nil, nil
}

func parseOffsetID(id string) (port uint32, logOffset int64, ok bool) {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != 16 && len(raw) != 28 {
		return 0, 0, false
	}
	port, logOffset = binary.BigEndian.Uint32(raw[len(raw)-12:]), int64(binary.BigEndian.Uint64(raw[len(raw)-8:]))
	return port, logOffset, logOffset >= 0
}

func (b *broker) messageAt(ctx context.Context, logOffset int64) (record.Record, error) {
	response, err := b.do(ctx, request(wire.ViewMessageByID, client.Fields{"offset": fmt.Sprint(logOffset)}))
	if err != nil {
		return nil, err
	}
	r, _, err := record.Parse(response.Body)
	return r, err
}

func (c *Cluster) findByKey(ctx context.Context, s Search, topic string, use func(Message) error) error {
	brokers, err := c.brokersOf(ctx, topic)
	if err != nil {
		return err
	}
	// Apache's index rounds times down to a second.
	from, to := max(s.From.UnixMilli()-1000, 0), int64(math.MaxInt64)
	if !s.To.IsZero() {
		to = s.To.UnixMilli()
	}
	for _, b := range brokers {
		response, err := b.do(ctx, request(wire.QueryMessage, client.Fields{
			"topic": topic, "key": s.Key, "maxNum": fmt.Sprint(maxMatches), "beginTimestamp": fmt.Sprint(from), "endTimestamp": fmt.Sprint(to),
		}))
		if client.HasCode(err, wire.NotFound) {
			continue
		} else if err != nil {
			return err
		}
		records, err := record.ParseAll(response.Body)
		if err != nil {
			return fmt.Errorf("broker %q: %w", b.name, err)
		}
		// Ours also stops where another message might not fit in the response.
		if len(records) >= maxMatches || len(records) > 0 && len(response.Body)+record.MaxBodySize+2*record.MaxPropertiesSize > store.MaxReadBytes {
			c.warn(fmt.Sprintf("broker %q may have more in topic %q than it gives at once: narrow the search with --from and --to", b.name, topic))
		}
		slices.SortFunc(records, func(a, b record.Record) int { return cmp.Compare(a.LogOffset(), b.LogOffset()) })
		// Apache matches by the key's hash, and twice for a message that has the key twice.
		for _, r := range slices.CompactFunc(records, func(a, b record.Record) bool { return a.LogOffset() == b.LogOffset() }) {
			if s.filter(topic, s.Key).Selects(r) {
				if err := use(b.describe(r)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
