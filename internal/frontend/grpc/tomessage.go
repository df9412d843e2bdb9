package grpc

import (
	"bytes"
	"crypto/md5"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/record/inflate"
)

// inflateLimits are what a compressed body is tried with in turn, so that few need the memory for the largest.
// The windows are zstd's: that of its levels up to 8, of which Java uses 5 by default, and that of those up to 19.
var inflateLimits = []struct{ size, window int }{{256 << 10, 2 << 20}, {4 * record.DefaultMaxBodySize, 8 << 20}}

// plainBody returns a record's body without compression, since no codec suits all clients.
// It fails with MESSAGE_CORRUPTED for one that can never be delivered. The caller releases the memory.
func (r *call) plainBody(stored record.Record) (body []byte, memory budget.Reservation, err error) {
	if stored.SysFlag()&record.FlagCompressed == 0 {
		return stored.Body(), memory, nil
	}
	for _, limit := range inflateLimits {
		need := 2 * limit.size
		if stored.SysFlag()&record.FlagCodec == inflate.Zstd {
			need += limit.window
		}
		if memory, err = r.conn.Memory.ReserveDecoding(need); err != nil {
			return nil, memory, err
		}
		if body, err = inflate.Body(stored, int64(limit.size), uint64(limit.window)); err == nil {
			return body, memory, nil
		}
		memory.Release()
	}
	return nil, memory, api.Code_MESSAGE_CORRUPTED.Errorf("the message at log offset %d cannot be delivered over gRPC: %v", stored.LogOffset(), err)
}

// toMessage returns a record as a client gets it. The result shares the body.
func toMessage(stored record.Record, topic *api.Resource, body []byte) *api.Message {
	// Of the digests that clients check, MD5 is the fastest that they all spell alike. Without one, some log every message.
	sum := md5.Sum(body)
	var spelled [2 * md5.Size]byte
	system := &api.SystemProperties{
		BodyDigest: &api.Digest{Type: api.DigestType_MD5, Checksum: string(record.AppendUpperHex(spelled[:0], sum[:]))}, BodyEncoding: api.Encoding_IDENTITY,
		BornTimestamp: timestamp(stored.BornTime()), StoreTimestamp: timestamp(stored.StoreTime()), StoreHost: stored.StoreHost().String(),
		QueueId: stored.QueueID(), QueueOffset: new(stored.QueueOffset()),
	}
	m := &api.Message{Topic: topic, SystemProperties: system, Body: body}
	isTransaction, originTopic, originID := false, "", ""
	for rawName, rawValue := range stored.Properties().All() {
		name, value := validText(rawName), validText(rawValue)
		switch name {
		case record.PropertyUniqueKey:
			system.MessageId = value
		case record.PropertyTag:
			system.Tag = new(value)
		case record.PropertyKeys:
			system.Keys = strings.FieldsFunc(value, func(r rune) bool { return r == ' ' })
		case propertyBornHost:
			system.BornHost = value
		case propertyMessageGroup:
			system.MessageGroup = new(value)
		case propertyTraceContext:
			system.TraceContext = new(value)
		case record.PropertyDeliverTime:
			if due, err := strconv.ParseInt(value, 10, 64); err == nil {
				system.DeliveryTimestamp = timestamp(due)
			}
		case record.PropertyTransaction:
			isTransaction = strings.EqualFold(value, "true")
		case record.PropertyRetryTopic, propertyOriginTopic:
			originTopic = value
		case propertyOriginKey:
			originID = value
		}
		if !isSystemProperty(name) {
			if m.UserProperties == nil {
				m.UserProperties = map[string]string{}
			}
			m.UserProperties[name] = value
		}
	}
	system.MessageType = classify(isTransaction, system.DeliveryTimestamp != nil, system.MessageGroup != nil)
	if system.MessageId == "" {
		system.MessageId = string(record.AppendOffsetID(nil, stored.StoreHost(), stored.LogOffset()))
	}
	if system.BornHost == "" {
		system.BornHost = stored.BornHost().String()
	}
	if originTopic != "" && bytes.HasPrefix(stored.Topic(), []byte(record.DeadLetterPrefix)) {
		system.DeadLetterQueue = &api.DeadLetterQueue{Topic: originTopic, MessageId: system.MessageId}
		if originID != "" {
			system.DeadLetterQueue.MessageId = originID
		}
	}
	return m
}

// lastTime is the last that protobuf allows, in Unix milliseconds.
const lastTime = 253402300799_999

// timestamp keeps a time within what clients can convert. One that they cannot would fail the whole batch.
func timestamp(unixMillis int64) *timestamppb.Timestamp {
	return timestamppb.New(time.UnixMilli(min(max(unixMillis, 0), lastTime)))
}
