package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

var errBufferFull = &wire.Error{Code: wire.Unavailable, Remark: "the disk is not keeping up, and the write buffer stayed full; the request was not stored"}

// causeByCode is for the errors that name no cause. Other codes, such as that of a missing offset, are answers and not refusals.
var causeByCode = map[int]string{
	wire.Busy: "busy", wire.UnknownRequest: "unsupported", wire.NoPermission: "permission", wire.NoTopic: "no_topic",
	wire.IllegalMessage: "invalid", wire.BadParameter: "invalid", wire.BadExpression: "invalid",
	wire.NoSlave: "replicas", wire.SlaveTimeout: "replicas", wire.Unavailable: "replicas",
}

// classify returns an error's answer, and the cause under which it is counted, if any.
func classify(err error) (failure *wire.Error, cause string) {
	failure, ok := errors.AsType[*wire.Error](err)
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
func classifyStoreError(err error) (_ *wire.Error, cause string) {
	code := wire.SystemError
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errBufferFull, "disk_slow"
	case errors.Is(err, flush.ErrFollowing):
		return classify(errSlave)
	case errors.Is(err, record.ErrTooLarge):
		code, cause = wire.IllegalMessage, "message_size"
	case errors.Is(err, store.ErrInvalid):
		code = wire.BadParameter
	case errors.Is(err, store.ErrNotFound):
		code = wire.NoTopic
	case errors.Is(err, segment.ErrFull), errors.Is(err, flush.ErrFailed) && disk.IsFull(err):
		code, cause = wire.Unavailable, "disk_full"
	case errors.Is(err, flush.ErrFailed):
		code, cause = wire.Unavailable, "disk_failed"
	case errors.Is(err, segment.ErrColdLimit):
		code, cause = wire.Busy, "cold_reads"
		err = fmt.Errorf("%w, which --cold-read-rate sets: try again later", err)
	case errors.Is(err, store.ErrTooManyHeld):
		code, cause = wire.Unavailable, "held_messages"
	case errors.Is(err, flush.ErrClosed):
		code, cause = wire.Unavailable, "stopping"
	}
	return &wire.Error{Code: code, Remark: err.Error()}, cause
}
