package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// A MessageQueue names one queue of one broker.
type MessageQueue struct {
	Broker string `json:"brokerName"`
	ID     int    `json:"queueId"`
	Topic  string `json:"topic"`
}

// A QueueTable is a map keyed by queue. RocketMQ writes its keys as objects,
// which is not JSON, so encoding/json handles only the keys and values.
type QueueTable[V any] []QueueRow[V]

// A QueueRow is one entry of a QueueTable.
type QueueRow[V any] struct {
	Queue MessageQueue
	Value V
}

// AppendTo appends the table without spaces, which Apache's Go client cannot read.
func (t QueueTable[V]) AppendTo(dst []byte) []byte {
	dst = append(dst, '{')
	for i, row := range t {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = AppendJSON(append(AppendJSON(dst, row.Queue), ':'), row.Value)
	}
	return append(dst, '}')
}

// AppendJSON appends a value of a type that always encodes.
func AppendJSON[V any](dst []byte, value V) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return append(dst, encoded...)
}

// ParseQueueTable reads the table that is the named member of body.
func ParseQueueTable[V any](body []byte, member string) (table QueueTable[V], err error) {
	_, rest, ok := bytes.Cut(body, []byte(`"`+member+`"`))
	skip := func(mark string) (found bool) {
		rest, found = bytes.CutPrefix(bytes.TrimSpace(rest), []byte(mark))
		return found
	}
	for ok = ok && skip(":") && skip("{"); ok && !skip("}"); {
		var row QueueRow[V]
		ok = (table == nil || skip(",")) && cutJSON(&rest, &row.Queue) && skip(":") && cutJSON(&rest, &row.Value)
		table = append(table, row)
	}
	if !ok {
		return nil, fmt.Errorf("the body has no valid table of queues named %s", member)
	}
	return table, nil
}

func cutJSON[V any](text *[]byte, value *V) bool {
	decoder := json.NewDecoder(bytes.NewReader(*text))
	err := decoder.Decode(value)
	*text = (*text)[decoder.InputOffset():]
	return err == nil
}

// A QueueRisk is what uringmq adds to a group's progress, under QueueRisksKey, for each
// queue in which the group has lost messages or may. Other clients ignore it.
type QueueRisk struct {
	Topic     string `json:"topic"`
	Queue     int    `json:"queueId"`
	Committed int64  `json:"consumerOffset"`
	End       int64  `json:"brokerOffset"`
	// Held counts the uncommitted messages that are past their retention age, and Lost those that were deleted.
	Held int64 `json:"held"`
	Lost int64 `json:"lost"`
	// Conflict says that the group's members subscribe to the topic differently.
	Conflict bool `json:"conflict"`
}

// QueueRisksKey introduces the list of QueueRisk, which is the last member of the body.
const QueueRisksKey = `,"uringmqRisks":`
