package broker

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxBatchMessages bounds a batch, and with it the list of ids in its answer.
const maxBatchMessages = 16 << 10

// maxSharedBytes bounds the copies of a batch's own properties, which a small request could multiply.
const maxSharedBytes = 2 << 20

// keptSysFlags are the system flags that a producer decides.
const keptSysFlags = record.FlagCompressed | record.FlagMultipleTags | record.FlagCodec

var be = binary.BigEndian

// sendScratch is memory that one connection's sends reuse.
type sendScratch struct {
	drafts     []record.Message
	properties record.Properties
	ids        []byte
	// uniqueKey is random, and counts up for each message that came without one.
	uniqueKey [16]byte
	nextQueue int
}

type sendRequest struct {
	topic, template []byte
	producerGroup   []byte
	templateQueues  int64
	queueID         int64
	isBatch         bool
	isPrepared      bool
	draft           record.Message

	answerBy  time.Time
	uniqueKey []byte
	// isCopy says that the topic is a group's, so the message is a retry or a dead letter.
	isCopy                   bool
	isHalf, delayed, ordered bool
	kind                     stats.MessageType
	// puts is the topic that counts the send.
	puts *topics.Topic
}

// parseSend reads the long field names of the first version, and the letters of the second.
func parseSend(request *wire.Command, r *sendRequest) error {
	args := wire.Args{Command: request}
	r.queueID, r.isBatch, r.draft.Body = -1, request.Code == wire.SendBatch, request.Body
	for i := range request.Fields {
		switch value := request.Fields[i].Value; string(request.Fields[i].Name) {
		case "a", "producerGroup":
			r.producerGroup = value
		case "b", "topic":
			r.topic = value
		case "c", "defaultTopic":
			r.template = value
		case "d", "defaultTopicQueueNums":
			r.templateQueues = args.Parse("defaultTopicQueueNums", value, 32)
		case "e", "queueId":
			r.queueID = args.Parse("queueId", value, 32)
		case "f", "sysFlag":
			r.draft.SysFlag = int32(args.Parse("sysFlag", value, 32))
		case "g", "bornTimestamp":
			r.draft.BornTime = args.Parse("bornTimestamp", value, 64)
		case "h", "flag":
			r.draft.Flag = int32(args.Parse("flag", value, 32))
		case "i", "properties":
			r.draft.Properties = value
		case "j", "reconsumeTimes":
			r.draft.Reconsumed = int32(args.Parse("reconsumeTimes", value, 32))
		case "m", "batch":
			r.isBatch = bytes.EqualFold(value, []byte("true")) || string(value) == "1" // the C++ client's spelling
		}
	}
	r.isCopy = !r.isBatch && record.IsGroupTopic(r.topic)
	switch {
	case args.Err != nil:
		return args.Err
	case len(request.Body) == 0 && !r.isCopy: // a message of a batch may have none
		return wire.Errorf(wire.IllegalMessage, "the body is empty")
	}
	r.isPrepared = r.draft.SysFlag&record.FlagTransaction == record.FlagPrepared
	r.draft.SysFlag &= keptSysFlags
	return nil
}

func (s *session) send(request *wire.Command) error {
	if err := s.checkCopies(); err != nil {
		return err
	}
	r := sendRequest{answerBy: s.patience.due()}
	if err := parseSend(request, &r); err != nil {
		return err
	}
	if !r.isCopy { // the limit may have been lowered since the original was accepted
		if err := s.checkSize(request.Body); err != nil {
			return err
		}
	}
	r.draft.BornHost, r.draft.StoreHost = s.conn.Remote, s.conn.Local
	err := s.draft(&r)
	defer clear(s.scratch.drafts)
	if err != nil {
		return err
	}
	t, err := s.topicToWrite(&r)
	if err != nil {
		return err
	}
	q, err := t.Queue(r.queueID)
	if err != nil {
		return err
	}
	r.puts = t
	if r.delayed || r.isHalf || s.dedup != nil || t.Name()[0] == record.RetryPrefix[0] {
		return s.sendWithCare(request, &r, q)
	}
	ticket, err := q.Submit(&s.patience, s.scratch.drafts)
	if err == nil {
		s.acknowledge(request, &r, q, ticket)
	}
	return err
}

// acknowledge counts the messages in the scratch, and answers once their ticket is acknowledged.
func (s *session) acknowledge(request *wire.Command, r *sendRequest, q *store.Queue, ticket store.Receipt) {
	s.countIntake(r.puts, r.kind, s.scratch.drafts)
	ids, logOffset := s.scratch.ids[:0], ticket.LogOffset
	for i := range s.scratch.drafts {
		ids = append(record.AppendOffsetID(ids, s.conn.Local, logOffset), ',')
		logOffset = store.NextLogOffset(logOffset, s.scratch.drafts[i].Size(q.Topic().Name()))
	}
	s.scratch.ids = ids
	s.answerSend(request, r, q.ID(), ticket)
}

// answerSend takes the messages' ids from the scratch.
func (s *session) answerSend(request *wire.Command, r *sendRequest, queueID int, ticket store.Receipt) {
	if request.IsOneWay() {
		return
	}
	w := s.acks.begin(request.Header)
	w.Plain("msgId", s.scratch.ids[:len(s.scratch.ids)-1])
	w.Int("queueId", int64(queueID))
	w.Int("queueOffset", ticket.QueueOffset)
	if len(r.uniqueKey) > 0 {
		w.Bytes("transactionId", r.uniqueKey)
	}
	s.stamp.answer(&w)
	s.acks.add(&w, ack{ticket: ticket, due: r.answerBy, isSend: true})
}

// draft puts the request's messages in the scratch.
func (s *session) draft(r *sendRequest) error {
	scratch := &s.scratch
	scratch.drafts = scratch.drafts[:0]
	seen := s.inspect(r.draft.Properties)
	r.kind, r.uniqueKey = seen.kind, seen.uniqueKey
	if err := r.note(&seen); err != nil {
		return err
	}
	if r.isBatch {
		return s.splitBatch(r)
	}
	properties := scratch.properties[:0]
	if seen.hasLeftovers {
		properties = s.appendFresh(properties, r.draft.Properties, r, &seen)
	} else {
		properties = append(properties, r.draft.Properties...)
	}
	if properties = s.stamp.appendTo(properties); len(seen.uniqueKey) == 0 {
		be.PutUint64(scratch.uniqueKey[8:], be.Uint64(scratch.uniqueKey[8:])+1)
		var spelled [32]byte
		properties = record.AppendProperty(properties, record.PropertyUniqueKey, record.AppendUpperHex(spelled[:0], scratch.uniqueKey[:]))
		r.uniqueKey = properties[len(properties)-1-len(spelled) : len(properties)-1]
	}
	if r.isHalf {
		r.kind, properties = stats.Transaction, s.appendProducerID(properties)
	}
	scratch.properties, r.draft.Properties = properties, properties
	scratch.drafts = append(scratch.drafts, r.draft)
	if r.isCopy {
		return nil // submitCopy makes it fit
	}
	return r.draft.Check()
}

// note takes in what the properties of the request, or of a message in its batch, ask for.
func (r *sendRequest) note(seen *inspected) error {
	if seen.cancelsTimer && !r.isCopy {
		return wire.Errorf(wire.IllegalMessage, "the property %s is not supported: the broker cannot cancel a timer", record.PropertyCancelTimer)
	}
	r.isHalf, r.delayed, r.ordered = r.isHalf || r.asksForTransaction(seen), r.delayed || seen.delayed, r.ordered || seen.ordered
	return nil
}

// splitBatch makes a draft of each entry in the request's body.
func (s *session) splitBatch(r *sendRequest) error {
	const atFlag, atBodySize, atBody, overhead = 12, 16, 20, 22
	scratch := &s.scratch
	scratch.properties = r.draft.Properties.AppendExcept(scratch.properties[:0], staysWithBatch)
	shared := slices.Clip(scratch.properties)
	for rest := r.draft.Body; len(rest) > 0; {
		if len(scratch.drafts) == maxBatchMessages {
			return wire.Errorf(wire.IllegalMessage, "the batch has more than the limit of %d messages", maxBatchMessages)
		}
		size, bodySize := 0, 0
		if len(rest) >= overhead {
			size, bodySize = int(be.Uint32(rest)), int(be.Uint32(rest[atBodySize:]))
		}
		if size > len(rest) || overhead+bodySize > size || overhead+bodySize+int(be.Uint16(rest[atBody+bodySize:])) != size {
			return wire.Errorf(wire.IllegalMessage, "message %d of the batch is cut short, or its lengths disagree", len(scratch.drafts)+1)
		}
		d := r.draft
		d.Flag, d.Body, d.Properties = int32(be.Uint32(rest[atFlag:])), rest[atBody:][:bodySize], rest[overhead+bodySize:size]
		seen := s.inspect(d.Properties)
		if err := r.note(&seen); err != nil {
			return err
		}
		if len(shared)*(len(scratch.drafts)+1) > maxSharedBytes {
			return wire.Errorf(wire.IllegalMessage, "the batch's own properties have %d bytes, and a copy for each message takes more than the limit of %d", len(shared), maxSharedBytes)
		}
		if seen.hasLeftovers || len(shared) > 0 || s.config.Trace {
			start := len(scratch.properties)
			fresh := appendShared(s.appendFresh(scratch.properties[start:], d.Properties, r, &seen), shared)
			// The stamp is no reason to refuse a whole batch.
			if stamped := s.stamp.appendTo(fresh); len(stamped) <= record.MaxPropertiesSize {
				fresh = stamped
			}
			scratch.properties = append(scratch.properties, fresh...)
			d.Properties = slices.Clip(scratch.properties[start:])
		}
		if err := d.Check(); err != nil {
			return err
		}
		scratch.drafts, rest = append(scratch.drafts, d), rest[size:]
	}
	return nil
}

// topicToWrite settles the send's queue id. It makes the topic on its first
// send, but only for a send that is otherwise good.
func (s *session) topicToWrite(r *sendRequest) (*topics.Topic, error) {
	// A broker that is being drained still takes its consumers' retries and dead letters.
	if s.config.Permission&topics.PermWrite == 0 && !r.isCopy {
		return nil, wire.Errorf(wire.NoPermission, "broker %s is not writable, so topic %.255q takes no message there: see its --permission", s.config.Name, r.topic)
	}
	t := s.topics.Find(r.topic)
	if t == nil {
		var err error
		if t, err = s.makeTopic(r); err != nil {
			return nil, err
		}
	}
	if t.Perm&topics.PermWrite == 0 || t.WriteQueues == 0 {
		return nil, wire.Errorf(wire.NoPermission, "topic %s is not writable", t.Name())
	}
	// Behind rocketmq-proxy no heartbeat makes the retry topic, so a consumer picks a queue from the route for new topics.
	if r.queueID < 0 || r.isCopy && r.queueID >= int64(t.WriteQueues) && strings.HasPrefix(t.Name(), record.RetryPrefix) {
		s.scratch.nextQueue++
		r.queueID = int64(s.scratch.nextQueue % t.WriteQueues)
	}
	if count := max(t.ReadQueues, t.WriteQueues); r.queueID >= int64(count) {
		return nil, topics.UnknownQueue(t.Name(), r.queueID, count)
	}
	return t, nil
}

func (s *session) makeTopic(r *sendRequest) (*topics.Topic, error) {
	name, queues := string(r.topic), int(min(max(r.templateQueues, 1), int64(s.config.DefaultQueues)))
	if err := record.CheckTopic(name); err != nil {
		return nil, wire.Errorf(wire.BadParameter, "%v", err)
	}
	if group, isRetry := strings.CutPrefix(name, record.RetryPrefix); isRetry {
		if err := s.admitGroup(group); err != nil {
			return nil, err
		}
		if s.settings.Has(group) {
			return s.retryTopic(&s.patience, group)
		}
	}
	ensure := s.topics.EnsureForClient
	switch {
	case name == s.config.Name: // it has a route already, and mqadmin's probes send to it
		ensure, queues = s.topics.Ensure, 1
	case !s.config.AutoCreateTopics:
		return nil, wire.Errorf(wire.NoTopic, "topic %s does not exist, and the broker makes none by itself: use mqadmin updateTopic", name)
	case string(r.template) != wire.AutoCreateTopic:
		return nil, wire.Errorf(wire.NoTopic, "topic %s does not exist", name)
	case r.queueID >= int64(queues):
		return nil, topics.UnknownQueue(name, r.queueID, queues)
	}
	t, err := ensure(&s.patience, name, topics.Plain(queues))
	if err == nil {
		s.offsets.AfterCreation(t.Topic)
	}
	return t, err
}
