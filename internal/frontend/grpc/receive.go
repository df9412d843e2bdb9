package grpc

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/pop"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/frontend/grpc/server"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// minInvisible and maxPollTime are those of RocketMQ's proxy.
	minInvisible = 10 * time.Second
	maxPollTime  = 20 * time.Second
	// pollMargin is the time before a call's deadline at which its poll ends, so that no client gives up on messages that are on their way.
	pollMargin = time.Second
	// maxReceiveBatch bounds the messages of one call.
	maxReceiveBatch = 256
	// topicPollInterval is how often a call looks for a topic that has yet to be made.
	topicPollInterval = 100 * time.Millisecond
	// maxPooledBatch is the most memory that a batch keeps for the next call.
	maxPooledBatch = 256 << 10
	// maxNodeResponse is gRPC's default limit on what a client takes, which the Node client has no way to raise.
	maxNodeResponse = 4 << 20
)

var errNoMessage = api.Code_MESSAGE_NOT_FOUND.Errorf("there is no new message")

func receive(r *call) error {
	var request api.ReceiveMessageRequest
	if err := r.read(&request); err != nil {
		return err
	}
	wanted, err := r.toReceiveRequest(&request)
	if err != nil {
		return err
	}
	if err := r.client.checkFilter(&wanted.Filter); err != nil {
		return err
	}
	// The poll also ends when the client leaves or the broker stops.
	ctx, cancel := context.WithCancel(r.rpc)
	defer cancel()
	defer context.AfterFunc(r.client.ctx, cancel)()
	r.client.subscribe(r.timeout.begin(), r.user, wanted.Group, wanted.Renew, wanted.Filter)
	if isRepeatable(wanted) {
		r.endLostLeases(wanted)
	}

	b := newBatch(r.conn.Memory)
	defer b.close()
	switch err := r.poll(ctx, wanted, b); {
	case len(b.List) > 0:
	case r.ctx.Err() != nil:
		return errStopping
	case err != nil && ctx.Err() == nil:
		return err
	default:
		return errNoMessage
	}
	if !r.isParked {
		r.meters.Fetches.Observe(time.Since(r.arrived), 1)
	}
	if isRepeatable(wanted) {
		r.noteAttempt(wanted, b.List)
	}
	if err := r.deliver(&request, wanted, b); err != nil {
		b.Release()
		return err
	}
	return nil
}

func (r *call) toReceiveRequest(request *api.ReceiveMessageRequest) (wanted *broker.ReceiveRequest, err error) {
	// As in RocketMQ, the queue stands for all those of its broker. Node's consumers only ever name the first.
	wanted = &broker.ReceiveRequest{QueueID: -1, Renew: request.GetAutoRenew(), AttemptID: request.GetAttemptId(), MaxWait: maxPollTime}
	if wanted.Group, err = groupName(request.GetGroup()); err != nil {
		return nil, err
	}
	if wanted.Filter, err = subscriptionTo(request.GetMessageQueue().GetTopic(), request.GetFilterExpression()); err != nil {
		return nil, err
	}
	wanted.Topic, wanted.Limits.Count = wanted.Filter.Topic, min(int(request.GetBatchSize()), maxReceiveBatch)
	if wanted.Renew { // That is what the settings say, and it bounds what an attempt keeps.
		wanted.Limits.Count = min(wanted.Limits.Count, pushBatchSize)
	} else {
		wanted.Invisible = request.GetInvisibleDuration().AsDuration()
	}
	if asked := request.GetLongPollingTimeout(); asked != nil {
		wanted.MaxWait = min(asked.AsDuration(), maxPollTime)
	}
	switch name := request.GetMessageQueue().GetBroker().GetName(); {
	case name != "" && name != r.settings.Name:
		return nil, api.Code_BAD_REQUEST.Errorf("the queue is on broker %.128q, but its address has led to broker %s: see --grpc-advertise", name, r.settings.Name)
	case wanted.Limits.Count < 1:
		return nil, api.Code_BAD_REQUEST.Errorf("the batch size is %d: it must be 1 or more", request.GetBatchSize())
	case !wanted.Renew && (wanted.Invisible < minInvisible || wanted.Invisible > pop.MaxInvisible):
		return nil, api.Code_ILLEGAL_INVISIBLE_TIME.Errorf("the invisible time is %v: it must be from %v to %v", wanted.Invisible, minInvisible, pop.MaxInvisible)
	case wanted.MaxWait < 0:
		return nil, api.Code_ILLEGAL_POLLING_TIME.Errorf("the time to wait for messages is %v: it cannot be negative", wanted.MaxWait)
	}
	if deadline, ok := r.rpc.Deadline(); ok {
		wanted.MaxWait = max(min(wanted.MaxWait, time.Until(deadline)-pollMargin), 0)
	}
	return wanted, nil
}

// poll fills the batch, or leaves it empty once the request's time to wait is over.
func (r *call) poll(ctx context.Context, wanted *broker.ReceiveRequest, b *batch) error {
	until := time.Now().Add(wanted.MaxWait)
	wanted.MaxWait = 0 // The first try tells whether the call has to wait.
	for {
		err := r.client.session.Consumer.Receive(ctx, r.user, wanted, &b.Deliveries)
		if errors.Is(err, budget.ErrNoRoomNow) {
			if err := b.memory.Await((*budget.Account).AwaitRecords); err != nil {
				return err
			}
			wanted.MaxWait = 0 // The time may have run out meanwhile.
			continue
		}
		// Routes list a topic before its first send has made it.
		isAwaited := err != nil && errs.KindOf(err) == errs.TopicNotFound && r.settings.AutoCreateTopics
		if len(b.List) > 0 || err != nil && !isAwaited {
			return err
		}
		b.memory.Release()
		if r.rpc.HasOverflow() && time.Now().Before(until) {
			return server.ErrBusy
		}
		r.isParked = true
		if isAwaited {
			wanted.FromOldest = true
			if err := wait.Sleep(ctx, min(topicPollInterval, time.Until(until))); err != nil {
				return err
			}
		}
		if wanted.MaxWait = time.Until(until); wanted.MaxWait <= 0 || ctx.Err() != nil {
			return nil
		}
	}
}

// deliver sends the status, the messages and the time, in that order.
func (r *call) deliver(request *api.ReceiveMessageRequest, wanted *broker.ReceiveRequest, b *batch) error {
	if err := r.respond(&api.ReceiveMessageResponse{Content: &api.ReceiveMessageResponse_Status{Status: statusOK}}); err != nil {
		return err
	}
	if wanted.Renew {
		r.noteRenewed(r.client)
	}
	invisible := durationpb.New(time.Duration(b.Deadline-b.LeasedAt) * time.Millisecond)
	for _, d := range b.List {
		err := r.sendDelivery(d, request.GetMessageQueue().GetTopic(), invisible)
		if _, isHopeless := errors.AsType[*api.Error](err); isHopeless {
			err = r.setAside(broker.GroupTopic{Group: wanted.Group, Topic: wanted.Topic}, d.Handle, err)
		}
		if err != nil {
			return err
		}
	}
	if err := r.rpc.Send(&api.ReceiveMessageResponse{Content: &api.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamp(time.Now().UnixMilli())}}); err != nil {
		return err
	}
	if wanted.Renew { // Such leases do not run out if the client gives up before the rest has left.
		return r.rpc.Flush()
	}
	return r.rpc.Err()
}

// sendDelivery fails with MESSAGE_CORRUPTED for a message that the client can never get.
func (r *call) sendDelivery(d broker.Delivery, topic *api.Resource, invisible *durationpb.Duration) error {
	body, memory, err := r.plainBody(d.Record)
	if err != nil {
		return err
	}
	defer memory.Release()
	m := toMessage(d.Record, topic, body)
	system := m.SystemProperties
	system.ReceiptHandle, system.DeliveryAttempt, system.InvisibleDuration = new(formatHandle(d.Handle)), new(d.Attempt), invisible
	response := &api.ReceiveMessageResponse{Content: &api.ReceiveMessageResponse_Message{Message: m}}
	// Node would cancel the call, with the other messages in it, every time.
	if len(body) > maxNodeResponse/2 && r.isEarlyNode() && proto.Size(response) > maxNodeResponse {
		return api.Code_MESSAGE_CORRUPTED.Errorf("the message at log offset %d has more than the %d bytes that the Node client can receive", d.Record.LogOffset(), maxNodeResponse)
	}
	return r.rpc.Send(response)
}

// setAside keeps a message that cannot be delivered from holding up the others.
func (r *call) setAside(at broker.GroupTopic, h broker.Handle, why error) error {
	r.report("receive_message", api.Code_MESSAGE_CORRUPTED.Errorf("%v; it goes to the dead letters of group %s", why, at.Group))
	if at.Topic == record.DeadLetterPrefix+at.Group { // It is there already, and a copy would be the next to be received.
		_, err := r.client.session.Consumer.Ack(r.timeout.begin(), r.user, at, h)
		return err
	}
	return r.storeDeadLetter(at, h)
}

// A batch is the messages of one call, with the memory that covers them.
type batch struct {
	broker.Deliveries
	memory budget.Batch
}

var batches = sync.Pool{New: func() any {
	b := new(batch)
	b.Reserve = b.memory.Resize
	return b
}}

func newBatch(account *budget.Account) *batch {
	b := batches.Get().(*batch)
	b.memory = account.NewBatch()
	return b
}

func (b *batch) close() {
	b.memory.Release()
	b.Reset()
	b.memory = budget.Batch{}
	if b.Memory() <= maxPooledBatch {
		batches.Put(b)
	}
}
