package grpc

import (
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/pop"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxAckEntries bounds the messages of one call.
const maxAckEntries = 4096

// formatHandle spells a handle as QUEUE.OFFSET.TIME, with an R in front for a retry topic's queue.
func formatHandle(h broker.Handle) string {
	text := make([]byte, 0, 64)
	if h.Retry {
		text = append(text, 'R')
	}
	text = append(strconv.AppendInt(text, int64(h.QueueID), 10), '.')
	text = append(strconv.AppendInt(text, h.Offset, 10), '.')
	return string(strconv.AppendInt(text, h.LeasedAt, 10))
}

func parseHandle(text string) (h broker.Handle, err error) {
	rest, isRetry := strings.CutPrefix(text, "R")
	queueText, rest, _ := strings.Cut(rest, ".")
	offsetText, timeText, _ := strings.Cut(rest, ".")
	queue, queueErr := strconv.ParseUint(queueText, 10, 31)
	offset, offsetErr := strconv.ParseUint(offsetText, 10, 62)
	leasedAt, timeErr := strconv.ParseUint(timeText, 10, 62)
	if queueErr != nil || offsetErr != nil || timeErr != nil {
		return h, api.Code_INVALID_RECEIPT_HANDLE.Errorf("the receipt handle %.64q is not one that this broker has given out", text)
	}
	return broker.Handle{Retry: isRetry, QueueID: int(queue), Offset: int64(offset), LeasedAt: int64(leasedAt)}, nil
}

func groupTopic(group, topic *api.Resource) (at broker.GroupTopic, err error) {
	if at.Group, err = groupName(group); err != nil {
		return at, err
	}
	at.Topic, err = topicName(topic)
	return at, err
}

// ack gives each entry a status of its own. That of the call is theirs if they agree.
func ack(r *call) error {
	var request api.AckMessageRequest
	if err := r.read(&request); err != nil {
		return err
	}
	at, err := groupTopic(request.GetGroup(), request.GetTopic())
	if err != nil {
		return err
	}
	entries := request.GetEntries()
	if len(entries) == 0 || len(entries) > maxAckEntries {
		return api.Code_BAD_REQUEST.Errorf("the request has %d entries: it must have 1 to %d", len(entries), maxAckEntries)
	}
	ctx := r.timeout.begin()
	type submitted struct {
		receipt broker.Receipt
		err     error
	}
	outcomes := make([]submitted, 0, 1)
	for _, entry := range entries {
		var o submitted
		var h broker.Handle
		if h, o.err = parseHandle(entry.GetReceiptHandle()); o.err == nil {
			o.receipt, o.err = r.client.session.Consumer.Ack(ctx, r.user, at, h)
		}
		outcomes = append(outcomes, o)
	}
	response := &api.AckMessageResponse{Entries: make([]*api.AckMessageResultEntry, len(entries))}
	for i, o := range outcomes {
		result := &api.AckMessageResultEntry{MessageId: entries[i].GetMessageId(), ReceiptHandle: entries[i].GetReceiptHandle(), Status: statusOK}
		if o.err == nil {
			o.err = r.await(ctx, o.receipt)
		}
		if o.err != nil {
			result.Status = r.report("ack_message", o.err)
		}
		response.Entries[i] = result
		if i == 0 {
			response.Status = result.Status
		} else if result.Status.Code != response.Status.Code {
			response.Status = &api.Status{Code: api.Code_MULTIPLE_RESULTS, Message: "the entries have different outcomes"}
		}
	}
	return r.respond(response)
}

func changeInvisible(r *call) error {
	var request api.ChangeInvisibleDurationRequest
	if err := r.read(&request); err != nil {
		return err
	}
	// Java takes the handle from a response before it looks at the status, so one that fails has the old handle too.
	response := &api.ChangeInvisibleDurationResponse{Status: statusOK, ReceiptHandle: request.GetReceiptHandle()}
	if err := r.hide(&request); err != nil {
		response.Status = r.report("change_invisible_duration", err)
	}
	return r.respond(response)
}

func (r *call) hide(request *api.ChangeInvisibleDurationRequest) error {
	at, err := groupTopic(request.GetGroup(), request.GetTopic())
	if err != nil {
		return err
	}
	invisible := request.GetInvisibleDuration().AsDuration()
	if invisible < 0 || invisible > pop.MaxInvisible {
		return api.Code_ILLEGAL_INVISIBLE_TIME.Errorf("the invisible time is %v: it must be from 0 to %v", invisible, pop.MaxInvisible)
	}
	h, err := parseHandle(request.GetReceiptHandle())
	if err != nil {
		return err
	}
	ctx := r.timeout.begin()
	_, receipt, err := r.client.session.Consumer.ChangeInvisible(ctx, r.user, at, h, invisible)
	if err != nil {
		return err
	}
	return r.await(ctx, receipt)
}

func deadLetter(r *call) error {
	var request api.ForwardMessageToDeadLetterQueueRequest
	if err := r.read(&request); err != nil {
		return err
	}
	at, err := groupTopic(request.GetGroup(), request.GetTopic())
	if err != nil {
		return err
	}
	h, err := parseHandle(request.GetReceiptHandle())
	if err != nil {
		return err
	}
	if err := r.storeDeadLetter(at, h); err != nil {
		return err
	}
	return r.succeed()
}

// storeDeadLetter acknowledges a message once its group has a copy among its dead letters.
func (r *call) storeDeadLetter(at broker.GroupTopic, h broker.Handle) error {
	ctx := r.timeout.begin()
	receipt, err := r.client.session.Consumer.DeadLetter(ctx, r.user, at, h, r.lend)
	if err != nil {
		return err
	}
	return r.await(ctx, receipt)
}

// lend is the call's broker.ReadBuffers.
func (r *call) lend(use func(*store.Records) error) error {
	var memory budget.Reservation
	defer func() { memory.Release() }()
	records := store.Records{Reserve: func(bytes int) (err error) {
		memory.Release()
		memory, err = r.conn.Memory.ReserveDecoding(bytes)
		return err
	}}
	defer records.Release()
	return use(&records)
}
