package grpc

import (
	"errors"
	"math"
	"slices"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/frontend/grpc/server"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/record/inflate"
)

// maxBatchMessages bounds the messages of one send.
const maxBatchMessages = 16 << 10

// send stores the call's messages, all of them or none.
func send(r *call) error {
	var request api.SendMessageRequest
	if err := r.readUpTo(&request, r.settings.MaxMessageSize+maxRequestSize); errors.Is(err, server.ErrTooLarge) {
		return api.Code_MESSAGE_BODY_TOO_LARGE.Errorf("%v; a send may have %d bytes of bodies (--max-message-size)", err, r.settings.MaxMessageSize)
	} else if err != nil {
		return err
	}
	messages := request.GetMessages()
	if len(messages) == 0 || len(messages) > maxBatchMessages {
		return api.Code_BAD_REQUEST.Errorf("the request has %d messages: it must have 1 to %d", len(messages), maxBatchMessages)
	}
	submission, err := r.address(messages)
	if err != nil {
		return err
	}
	memory, err := r.inflateBodies(messages)
	defer memory.Release()
	if err != nil {
		return err
	}
	submission.Messages = make([]record.Message, len(messages))
	for i, m := range messages {
		if err := r.toRecord(&submission.Messages[i], m); err != nil {
			return err
		}
		if len(messages) > 1 {
			submission.BatchSize += len(m.Body) + len(submission.Messages[i].Properties)
		}
	}
	ctx := r.timeout.begin()
	sent, first, err := r.client.send(ctx, r.user, &submission)
	if err != nil {
		return err
	}
	if err := r.await(ctx, sent.Receipt); err != nil {
		return err
	}
	response := &api.SendMessageResponse{Status: statusOK, Entries: make([]*api.SendResultEntry, len(messages))}
	for i, m := range messages {
		response.Entries[i] = &api.SendResultEntry{
			Status: statusOK, MessageId: m.GetSystemProperties().GetMessageId(), Offset: sent.QueueOffset + int64(i), RecallHandle: sent.RecallHandle,
		}
	}
	if len(submission.ProducerGroup) > 0 {
		response.Entries[0].TransactionId = transactionID(first.LogOffset)
	}
	return r.respond(response)
}

// address returns a request without its messages: the topic, the queue, and the producer group if it begins a transaction.
func (r *call) address(messages []*api.Message) (request broker.SendRequest, err error) {
	first := messages[0]
	topic, err := topicName(first.GetTopic())
	if err != nil {
		return request, err
	}
	if record.IsGroupTopic(topic) {
		return request, api.Code_ILLEGAL_TOPIC.Errorf("topic %s belongs to a consumer group, and takes no sends", topic)
	}
	request = broker.SendRequest{Topic: []byte(topic), QueueID: -1, MaxRetries: -1, NewTopicQueues: int64(r.settings.DefaultQueues)}
	if err := r.user.Allow(auth.Publish, request.Topic); err != nil { // This comes before anything is inflated.
		return request, err
	}
	config, err := r.broker.Topics.Config(r.user, topic)
	if err != nil && errs.KindOf(err) == errs.TopicNotFound { // The send may make it.
		config = topics.Plain(r.settings.DefaultQueues)
	} else if err != nil {
		return request, err
	}
	accepted, group := acceptedTypes(config), messageGroup(first)
	for _, m := range messages {
		kind, err := typeOf(m)
		switch {
		case err != nil:
			return request, err
		case !slices.Contains(accepted, kind):
			return request, api.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE.Errorf("the message is of type %v, and the message.type of topic %s takes only %v", kind, topic, accepted)
		case m.GetTopic().GetName() != topic:
			return request, api.Code_BAD_REQUEST.Errorf("the messages of one send must have one topic")
		case messageGroup(m) != group:
			return request, api.Code_ILLEGAL_MESSAGE_GROUP.Errorf("the messages of one send must have one message group")
		case len(messages) > 1 && (kind == api.MessageType_DELAY || kind == api.MessageType_TRANSACTION):
			return request, api.Code_BAD_REQUEST.Errorf("a message of type %v must be sent alone", kind)
		case kind == api.MessageType_TRANSACTION:
			request.ProducerGroup = request.Topic
		}
	}
	if group != "" && config.WriteQueues > 0 {
		request.QueueID = queueOf(group, config.WriteQueues)
	}
	return request, nil
}

// queueOf picks a message group's queue as RocketMQ's proxy does, so that a group keeps its order when its topic is imported.
// That is the jump consistent hash of Lamping and Veach, with Guava's arithmetic, of Java's hash of the name.
func queueOf(group string, queues int) int64 {
	state, queue := uint64(record.TagCode([]byte(group))), int64(0)
	for {
		state = 2862933555777941757*state + 1
		next := float64(queue+1) / (float64(int32(state>>33)+1) / (math.MaxInt32 + 1))
		if next < 0 || next >= float64(queues) {
			return queue
		}
		queue = int64(next)
	}
}

// inflateBodies replaces the bodies that are compressed, since Remoting's clients cannot read gzip.
func (r *call) inflateBodies(messages []*api.Message) (memory budget.Reservation, err error) {
	// No body of deflate grows more than maxRatio times. Reading one takes twice its size.
	const maxRatio = 1032
	compressed := 0
	for _, m := range messages {
		switch encoding := m.GetSystemProperties().GetBodyEncoding(); encoding {
		case api.Encoding_GZIP:
			compressed += len(m.Body)
		case api.Encoding_IDENTITY, api.Encoding_ENCODING_UNSPECIFIED:
		default:
			return memory, api.Code_UNSUPPORTED.Errorf("the body's encoding is %v: it must be IDENTITY or GZIP", encoding)
		}
	}
	if compressed == 0 {
		return memory, nil
	}
	left := r.settings.MaxMessageSize
	if memory, err = r.conn.Memory.ReserveDecoding(2 * min(compressed*maxRatio, left)); err != nil {
		return memory, err
	}
	for _, m := range messages {
		if m.GetSystemProperties().GetBodyEncoding() != api.Encoding_GZIP {
			continue
		}
		if m.Body, err = inflate.Gzip(m.Body, int64(left)); errors.Is(err, inflate.ErrTooLarge) {
			return memory, api.Code_MESSAGE_BODY_TOO_LARGE.Errorf("the body inflates to more than the size limit of %d bytes (--max-message-size)", r.settings.MaxMessageSize)
		} else if err != nil {
			return memory, api.Code_MESSAGE_CORRUPTED.Errorf("%v", err)
		}
		left -= len(m.Body)
	}
	return memory, nil
}

// maxRecallHandleLength leaves room for the longest names and id. A huge one would end the connection on which recalls are passed on.
const maxRecallHandleLength = 4 << 10

func recall(r *call) error {
	var request api.RecallMessageRequest
	if err := r.read(&request); err != nil {
		return err
	}
	topic, err := topicName(request.GetTopic())
	if err != nil {
		return err
	}
	if len(request.GetRecallHandle()) > maxRecallHandleLength {
		return api.Code_BAD_REQUEST.Errorf("the recall handle has more than the limit of %d bytes", maxRecallHandleLength)
	}
	ctx := r.timeout.begin()
	// A client sends every recall to the address that it was given, whichever master has the message.
	if handle, err := broker.ParseRecallHandle(request.GetRecallHandle()); err == nil && (handle.Broker != r.settings.Name || r.settings.ID != 0) {
		if err := r.user.Allow(auth.Publish, []byte(topic)); err != nil {
			return err
		}
		if handle.Topic != topic { // The other master's refusal would read as if it were too late.
			return api.Code_BAD_REQUEST.Errorf("the recall handle is for topic %.255q, not %s", handle.Topic, topic)
		}
		if err := r.Cluster.Recall(ctx, topic, handle); err != nil {
			return err
		}
		return r.respond(&api.RecallMessageResponse{Status: statusOK, MessageId: validText(handle.UniqueKey)})
	}
	id, receipt, err := r.broker.Messages.Recall(ctx, r.user, topic, request.GetRecallHandle())
	if err != nil {
		return err
	}
	if err := r.await(ctx, receipt); err != nil {
		return err
	}
	return r.respond(&api.RecallMessageResponse{Status: statusOK, MessageId: validText(id)})
}
