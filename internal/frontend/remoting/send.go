package remoting

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// maxBatchMessages bounds a batch, and with it the list of ids in its response.
const maxBatchMessages = 16 << 10

var be = binary.BigEndian

func send(s *session, r request) error {
	due := s.deadline.due()
	var decoded broker.SendRequest
	err := s.decodeSend(r.Command, &decoded)
	defer clear(s.messages) // They would keep the frame alive.
	if err != nil {
		return err
	}
	sent, err := s.core.Producer.Send(&s.deadline, r.user, &decoded)
	if err != nil || r.IsOneWay() {
		return err
	}
	s.ids = s.ids[:0]
	for _, id := range sent.IDs {
		s.ids = append(record.AppendOffsetID(s.ids, id.StoreHost, id.LogOffset), ',')
	}
	w := s.acks.begin(r.header)
	w.Plain("msgId", s.ids[:len(s.ids)-1])
	w.Int("queueId", int64(sent.QueueID))
	w.Int("queueOffset", sent.QueueOffset)
	if len(sent.UniqueKey) > 0 {
		w.Bytes("transactionId", sent.UniqueKey)
	}
	w.Plain(record.PropertyRegion, []byte(broker.Region))
	w.Plain(record.PropertyTraceOn, s.traceOn)
	s.postponed = true
	s.acks.add(&w, ack{origin: r.origin, receipt: sent.Receipt, due: due})
	return nil
}

// decodeSend reads the long field names of the first version, and the letters of the second. The messages are in s.messages.
func (s *session) decodeSend(command *wire.Command, r *broker.SendRequest) (err error) {
	args := wire.Args{Command: command}
	m := record.Message{Body: command.Body, BornHost: s.conn.Remote, StoreHost: s.conn.Local}
	isBatch, mayCreate, queues := command.Code == wire.SendBatch, false, int64(0)
	var maxRetries []byte
	r.QueueID, r.MaxRetries = -1, -1
	for i := range command.Fields {
		switch value := command.Fields[i].Value; string(command.Fields[i].Name) {
		case "a", "producerGroup":
			r.ProducerGroup = value
		case "b", "topic":
			r.Topic = value
		case "c", "defaultTopic":
			mayCreate = string(value) == wire.AutoCreateTopic
		case "d", "defaultTopicQueueNums":
			queues = args.Parse("defaultTopicQueueNums", value, 32)
		case "e", "queueId":
			r.QueueID = args.Parse("queueId", value, 32)
		case "f", "sysFlag":
			m.SysFlag = int32(args.Parse("sysFlag", value, 32))
		case "g", "bornTimestamp":
			m.BornTime = args.Parse("bornTimestamp", value, 64)
		case "h", "flag":
			m.Flag = int32(args.Parse("flag", value, 32))
		case "i", "properties":
			m.Properties = value
		case "j", "reconsumeTimes":
			m.Reconsumed = int32(args.Parse("reconsumeTimes", value, 32))
		case "l", "maxReconsumeTimes":
			maxRetries = value
		case "m", "batch":
			isBatch = bytes.EqualFold(value, []byte("true")) || string(value) == "1" // The C++ client writes 1.
		}
	}
	if len(maxRetries) > 0 && bytes.HasPrefix(r.Topic, []byte(record.RetryPrefix)) {
		r.MaxRetries = args.Parse("maxReconsumeTimes", maxRetries, 32)
	}
	if mayCreate {
		r.NewTopicQueues = max(queues, 1)
	}
	switch {
	case args.Err != nil:
		return args.Err
	case !isBatch:
		s.messages = append(s.messages[:0], m)
	case len(m.Body) == 0:
		return errs.InvalidMessage.Errorf("the body is empty")
	default:
		r.BatchSize, r.BatchProperties = len(m.Body), m.Properties
		s.messages, err = appendBatch(s.messages[:0], m)
	}
	r.Messages = s.messages
	return err
}

// appendBatch appends a message for each entry in the body of a batch.
func appendBatch(messages []record.Message, batch record.Message) ([]record.Message, error) {
	const atFlag, atBodySize, atBody, overhead = 12, 16, 20, 22
	for rest := batch.Body; len(rest) > 0; {
		if len(messages) == maxBatchMessages {
			return messages, errs.InvalidMessage.Errorf("the batch has more than the limit of %d messages", maxBatchMessages)
		}
		size, bodySize := 0, 0
		if len(rest) >= overhead {
			size, bodySize = int(be.Uint32(rest)), int(be.Uint32(rest[atBodySize:]))
		}
		if size > len(rest) || overhead+bodySize > size || overhead+bodySize+int(be.Uint16(rest[atBody+bodySize:])) != size {
			return messages, errs.InvalidMessage.Errorf("message %d of the batch is cut short, or its lengths disagree", len(messages)+1)
		}
		m := batch
		m.Flag, m.Body, m.Properties = int32(be.Uint32(rest[atFlag:])), rest[atBody:][:bodySize], rest[overhead+bodySize:size]
		messages, rest = append(messages, m), rest[size:]
	}
	return messages, nil
}

func sendBack(s *session, r request) error {
	args, losesMessages := r.args(), r.LosesMessagesByError()
	retry := broker.RetryRequest{
		Group: args.Text("group"), LogOffset: args.Int("offset", 64), Level: args.IntOr("delayLevel", 32, 0), MaxRetries: args.IntOr("maxReconsumeTimes", 32, -1),
	}
	fail := func(err error) error {
		if losesMessages {
			return s.withhold(r.header, err)
		}
		return err
	}
	if args.Err != nil {
		return fail(args.Err)
	}
	return s.spawn(r, func() error {
		ctx, cancel := s.withTimeout(context.Background())
		defer cancel()
		if err := s.broker.Messages.Retry(ctx, r.user, retry, s.results.lend); err != nil {
			return fail(err)
		}
		return s.write(r.header, nil)
	})
}
