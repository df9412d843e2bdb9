package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/disk"
	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/stats"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/segment"
)

var errBufferFull = &remoting.Error{Code: remoting.Unavailable, Remark: "the disk is not keeping up, and the write buffer stayed full; the request was not stored"}

// causeByCode is for the errors that name no cause. Other codes, such as that of a missing offset, are answers and not refusals.
var causeByCode = map[int]string{
	remoting.Busy: "busy", remoting.UnknownRequest: "unsupported", remoting.NoPermission: "permission", remoting.NoTopic: "no_topic",
	remoting.IllegalMessage: "invalid", remoting.BadParameter: "invalid", remoting.BadExpression: "invalid",
	remoting.NoSlave: "replicas", remoting.SlaveTimeout: "replicas", remoting.Unavailable: "replicas",
}

// classify returns an error's answer, and the cause under which it is counted, if any.
func classify(err error) (failure *remoting.Error, cause string) {
	failure, ok := errors.AsType[*remoting.Error](err)
	if !ok {
		failure, cause = classifyStoreError(err)
	}
	switch named, ok := errors.AsType[*stats.Refusal](err); {
	case ok:
		cause = named.Cause
	case errors.Is(failure, errSlave):
		cause = "slave"
	case cause == "":
		cause = causeByCode[failure.Code]
	}
	return failure, cause
}

// classifyStoreError picks the response code that makes clients do the right
// thing. None of them is 10 to 12, which clients count as sent.
func classifyStoreError(err error) (_ *remoting.Error, cause string) {
	code := remoting.SystemError
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errBufferFull, "disk_slow"
	case errors.Is(err, flush.ErrFollowing):
		return classify(errSlave)
	case errors.Is(err, record.ErrTooLarge):
		code, cause = remoting.IllegalMessage, "message_size"
	case errors.Is(err, store.ErrInvalid):
		code = remoting.BadParameter
	case errors.Is(err, store.ErrNotFound):
		code = remoting.NoTopic
	case errors.Is(err, segment.ErrFull), errors.Is(err, flush.ErrFailed) && disk.IsFull(err):
		code, cause = remoting.Unavailable, "disk_full"
	case errors.Is(err, flush.ErrFailed):
		code, cause = remoting.Unavailable, "disk_failed"
	case errors.Is(err, segment.ErrColdLimit):
		code, cause = remoting.Busy, "cold_reads"
		err = fmt.Errorf("%w, which --cold-read-rate sets: try again later", err)
	case errors.Is(err, store.ErrTooManyHeld):
		code, cause = remoting.Unavailable, "held_messages"
	case errors.Is(err, flush.ErrClosed):
		code, cause = remoting.Unavailable, "stopping"
	}
	return &remoting.Error{Code: code, Remark: err.Error()}, cause
}
