package remoting

import (
	"cmp"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// replyFields are the send's fields that go on to the requester, in the order of their letters.
var replyFields = []string{
	"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag",
	"bornTimestamp", "flag", "properties", "reconsumeTimes", "unitMode",
}

// sendReply hands a consumer's reply to the producer that waits for it. Nothing
// is stored: a reply that misses its requester is of no use to anybody.
func sendReply(s *session, r request) error {
	return spawnRelay(s, r, func(kept *wire.Command) error {
		push := pushOf(kept, s.conn)
		args := wire.Args{Command: push}
		queueID := max(args.IntOr("queueId", 32, 0), 0)
		requester, clientID, err := s.broker.Messages.Requester(&record.Message{Body: kept.Body, Properties: push.Field("properties")})
		if err := cmp.Or(args.Err, err); err != nil {
			return err
		}
		if _, err := call(s, requester, relayTimeout, wire.PushReply, kept.Body, push.Fields...); err != nil {
			return errs.Unreachable.Errorf("the reply has not reached %q: %v", clientID, err)
		}
		// The id is RocketMQ's for a reply that is not stored.
		return s.write(r.header, nil, wire.TextField("msgId", "0"), intField("queueId", queueID), intField("queueOffset", 0),
			wire.TextField(record.PropertyRegion, broker.Region), wire.TextField(record.PropertyTraceOn, string(s.traceOn)))
	})
}

// pushOf returns the fields with which a reply goes on to its requester.
func pushOf(reply *wire.Command, from *server.Conn) *wire.Command {
	now := strconv.FormatInt(time.Now().UnixMilli(), 10)
	push := &wire.Command{Fields: []wire.Field{
		wire.TextField("bornHost", from.Remote.String()), wire.TextField("storeHost", from.Local.String()), wire.TextField("storeTimestamp", now),
	}}
	for i, name := range replyFields {
		value := reply.Field(name)
		if reply.Code == wire.SendReplyV2 {
			value = reply.Field(string(rune('a' + i)))
		}
		if name == "properties" {
			// With its type, a client would make a reply of it again if the requester sent it to a topic.
			value = record.AppendProperty(record.Properties(value).Without("MSG_TYPE"), "PUSH_REPLY_TIME", now)
		}
		if value != nil {
			push.Fields = append(push.Fields, wire.Field{Name: []byte(name), Value: value})
		}
	}
	return push
}
