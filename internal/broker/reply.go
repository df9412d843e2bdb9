package broker

import (
	"cmp"
	"strconv"
	"time"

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
func (s *session) sendReply(request *wire.Command) error {
	if err := s.checkSize(request.Body); err != nil {
		return err
	}
	return s.relay(request, func(kept *wire.Command) error {
		now := strconv.FormatInt(time.Now().UnixMilli(), 10)
		push := &wire.Command{Fields: []wire.Field{
			wire.TextField("bornHost", s.conn.Remote.String()), wire.TextField("storeHost", s.conn.Local.String()),
			wire.TextField("storeTimestamp", now),
		}}
		for i, name := range replyFields {
			value := kept.Field(name)
			if kept.Code == wire.SendReplyV2 {
				value = kept.Field(string(rune('a' + i)))
			}
			if name == "properties" {
				// With its type, a client would make a reply of it again if the requester sent it to a topic.
				value = record.AppendProperty(record.Properties(value).Without("MSG_TYPE"), "PUSH_REPLY_TIME", now)
			}
			if value != nil {
				push.Fields = append(push.Fields, wire.Field{Name: []byte(name), Value: value})
			}
		}
		args, properties := wire.Args{Command: push}, record.Properties(push.Field("properties"))
		queueID := max(args.IntOr("queueId", 32, 0), 0)
		if err := cmp.Or(args.Err, (&record.Message{Properties: properties}).Check()); err != nil {
			return err
		}
		requester := string(properties.Get("REPLY_TO_CLIENT"))
		producer, online := s.producers.Find(requester)
		if !online {
			return wire.Errorf(wire.SystemError, "the reply's REPLY_TO_CLIENT is %q, and no producer with that id is online", requester)
		}
		if _, err := s.ask(producer, relayTimeout, wire.PushReply, kept.Body, push.Fields...); err != nil {
			return wire.Errorf(wire.SystemError, "the reply has not reached %q: %v", requester, err)
		}
		if !kept.IsOneWay() {
			w := wire.Begin(nil, kept.Response(wire.Success), "")
			w.Text("msgId", "0") // as in RocketMQ
			w.Int("queueId", queueID)
			w.Int("queueOffset", 0)
			s.stamp.answer(&w)
			s.conn.Write(w.End(0))
		}
		return nil
	})
}
