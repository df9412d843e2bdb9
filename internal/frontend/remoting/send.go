package remoting

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// maxBatchMessages bounds a batch, and with it the list of ids in its response.
const maxBatchMessages = 16 << 10

var be = binary.BigEndian

// send is for one that no sendList has taken.
func send(s *session, r request) error {
	due := s.deadline.due()
	list := s.sendList()
	defer list.forget()
	if err := list.decode(s.conn, r.Command); err != nil {
		return err
	}
	sent, err := s.core.Producer.Send(&s.deadline, r.user, &list.request)
	if err != nil || r.IsOneWay() {
		return err
	}
	s.postpone(r, sent.Receipt, due, func(frames []byte) []byte { return list.appendResponse(frames, r.header, &sent) })
	return nil
}

// A sendCodec decodes sends and encodes their responses, in buffers that it reuses.
type sendCodec struct {
	responder *wire.SendResponder
	request   broker.SendRequest
	messages  []record.Message
	ids       []byte
}

// forget lets go of the last frame.
func (c *sendCodec) forget() {
	c.request = broker.SendRequest{}
	clear(c.messages)
}

func (c *sendCodec) appendResponse(dst []byte, request wire.Header, sent *broker.Sent) []byte {
	ids := c.ids[:0]
	for i := range sent.IDs {
		ids = append(record.AppendOffsetID(ids, sent.IDs[i].StoreHost, sent.IDs[i].LogOffset), ',')
	}
	c.ids = ids
	return c.responder.Append(dst, request, ids[:len(ids)-1], sent.QueueID, sent.QueueOffset, sent.UniqueKey, sent.RecallHandle)
}

// decode reads the long field names of the first version, and the letters of the second. The result is c.request.
func (c *sendCodec) decode(from *server.Conn, command *wire.Command) (err error) {
	args, r := wire.Args{Command: command}, &c.request
	c.messages = append(c.messages[:0], record.Message{})
	m := &c.messages[0]
	m.Body, m.BornHost, m.StoreHost = command.Body, from.Remote, from.Local
	isBatch, mayCreate, queues := command.Code == wire.SendBatch, false, int64(0)
	var maxRetries []byte
	*r = broker.SendRequest{QueueID: -1, MaxRetries: -1}
	for i := range command.Fields {
		switch f := &command.Fields[i]; letterOf(f.Name) {
		case 'a':
			r.ProducerGroup = f.Value
		case 'b':
			r.Topic = f.Value
		case 'c':
			mayCreate = string(f.Value) == wire.AutoCreateTopic
		case 'd':
			queues = args.Parse("defaultTopicQueueNums", f.Value, 32)
		case 'e':
			r.QueueID = args.Parse("queueId", f.Value, 32)
		case 'f':
			m.SysFlag = int32(args.Parse("sysFlag", f.Value, 32))
		case 'g':
			m.BornTime = args.Parse("bornTimestamp", f.Value, 64)
		case 'h':
			m.Flag = int32(args.Parse("flag", f.Value, 32))
		case 'i':
			m.Properties = f.Value
		case 'j':
			m.Reconsumed = int32(args.Parse("reconsumeTimes", f.Value, 32))
		case 'l':
			maxRetries = f.Value
		case 'm':
			isBatch = len(f.Value) == len("true") && bytes.EqualFold(f.Value, []byte("true")) || string(f.Value) == "1" // The C++ client writes 1.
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
	case len(m.Body) == 0:
		return errs.InvalidMessage.Errorf("the body is empty")
	default:
		r.BatchSize, r.BatchProperties = len(m.Body), m.Properties
		c.messages, err = appendBatch(c.messages[:0], *m)
	}
	r.Messages = c.messages
	return err
}

// letterOf returns the name that a send's field has in the second version, or 0.
func letterOf(name []byte) byte {
	if len(name) == 1 {
		return name[0]
	}
	return letterOfLong(name)
}

func letterOfLong(name []byte) byte {
	switch string(name) {
	case "producerGroup":
		return 'a'
	case "topic":
		return 'b'
	case "defaultTopic":
		return 'c'
	case "defaultTopicQueueNums":
		return 'd'
	case "queueId":
		return 'e'
	case "sysFlag":
		return 'f'
	case "bornTimestamp":
		return 'g'
	case "flag":
		return 'h'
	case "properties":
		return 'i'
	case "reconsumeTimes":
		return 'j'
	case "maxReconsumeTimes":
		return 'l'
	case "batch":
		return 'm'
	}
	return 0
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
