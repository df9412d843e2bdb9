package remoting

import (
	"bytes"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// This file has what particular clients need, beyond the protocol.

// What a client's decoder of records can read.
const (
	// decodesShortTopics is Java before 5.0: a topic's length is one signed byte.
	decodesShortTopics int32 = iota
	// decodesByteTopics is Apache's Go client: a topic's length is one unsigned byte.
	decodesByteTopics
	// decodesWideTopics is Java from 5.0 on.
	decodesWideTopics
	// decodesCopies is uringmq's own client: as Go, and it also takes the longer properties of a copy.
	decodesCopies
)

func decoderOf(request *wire.Command) int32 {
	switch {
	case request.FromGo && request.Version >= wire.Version:
		return decodesCopies
	case request.FromGo:
		return decodesByteTopics
	case request.Version >= wire.Version5:
		return decodesWideTopics
	}
	return decodesShortTopics
}

// adapt replaces the few records that the client must not get as they are stored. Only a message that
// was pending, or is a copy, can be one. A client drops a record that it cannot decode, and moves on.
func adapt(records []record.Record, decoder int32) {
	if len(records) == 0 {
		return
	}
	// The write meets the same fault, and ends the connection.
	_ = mapped.Guard(func() {
		for i, r := range records {
			if r.Settles() != 0 || r.Reconsumed() != 0 || r.SysFlag()&record.FlagCommitted != 0 || record.IsGroupTopic(r.Topic()) {
				records[i] = adapted(r, decoder)
			}
		}
	})
}

func adapted(r record.Record, decoder int32) record.Record {
	d, topic := record.Message{Properties: r.Properties(), SysFlag: r.SysFlag()}, r.Topic()
	changed := d.DropSpent() // Older stores have them.
	if group := d.Properties.Get(record.PropertyProducerGroup); string(topic) == topics.Undecided && group != nil && decoder != decodesCopies {
		d.Properties, changed = record.AppendProperty(d.Properties.Without(record.PropertyProducerGroup), broker.PropertyRealGroup, group), true
	}
	isLong := len(topic) > record.MaxShortTopic
	nameTooLong := isLong && decoder == decodesShortTopics
	propertiesTooLong := len(d.Properties) > record.MaxPropertiesSize && decoder != decodesCopies
	if !changed && !propertiesTooLong && (!isLong || decoder == decodesWideTopics) {
		return r
	}
	if (nameTooLong || propertiesTooLong) && bytes.HasPrefix(topic, []byte(record.RetryPrefix)) {
		// Consumers would put this name in the retry topic's place anyway.
		if original := d.Properties.Get(record.PropertyRetryTopic); len(original) > 0 && len(original) <= record.MaxNameLength {
			topic = original
		}
	}
	if propertiesTooLong {
		d.Properties = d.Properties.Readable()
	}
	if decoder == decodesShortTopics {
		topic = topic[:min(len(topic), record.MaxShortTopic)]
	}
	return r.Rewrite(topic, decoder == decodesWideTopics && len(topic) > record.MaxShortTopic, d.Properties)
}

// dropPopRetries takes out the topics in which Apache's broker keeps what POP gives out again. Java subscribes to them
// once a broker has told it to pull. They do not exist here, and an ACL would take each for another group's retry topic.
func dropPopRetries(d *groups.Declaration) {
	prefix := record.RetryPrefix + d.Group + "_"
	if !slices.ContainsFunc(d.Subscriptions, func(s groups.Subscription) bool { return strings.HasPrefix(s.Topic, prefix) }) {
		return
	}
	subscribed := map[string]bool{}
	for _, s := range d.Subscriptions {
		subscribed[s.Topic] = true
	}
	d.Subscriptions = slices.DeleteFunc(d.Subscriptions, func(s groups.Subscription) bool {
		origin, isRetry := strings.CutPrefix(s.Topic, prefix)
		return isRetry && subscribed[origin]
	})
}

// resetBody is the table of a reset as a client's library reads it. The C++ client reads plain JSON, in which a queue cannot be a key.
func resetBody(language string, table wire.QueueTable[int64]) []byte {
	if language != "CPP" {
		return append(table.AppendTo([]byte(`{"offsetTable":`)), '}')
	}
	type entry struct {
		wire.MessageQueue
		Offset int64 `json:"offset"`
	}
	list := make([]entry, len(table))
	for i, row := range table {
		list[i] = entry{row.Queue, row.Value}
	}
	return wire.AppendJSON(nil, map[string][]entry{"offsetTable": list})
}
