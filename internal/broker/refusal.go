package broker

import (
	"errors"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// codes has the response code that makes clients do the right thing. Clients count 10 to 12 as sent, so only a stored message gets one of those.
var codes = [errs.Kinds]int{
	errs.Internal: wire.SystemError, errs.Invalid: wire.BadParameter, errs.InvalidMessage: wire.IllegalMessage, errs.MessageTooLarge: wire.IllegalMessage,
	errs.BadFilter: wire.BadExpression, errs.SQLDisabled: wire.SystemError, errs.OutOfRange: wire.SystemError,
	errs.Forbidden: wire.NoPermission, errs.Unauthorized: wire.NoPermission,

	errs.TopicNotFound: wire.NoTopic, errs.GroupNotFound: wire.NoGroup, errs.OffsetNotFound: wire.NotFound,
	errs.MessageNotFound: wire.SystemError, errs.TransactionNotFound: wire.SystemError,

	errs.TooManyTopics: wire.NoPermission, errs.TooManyGroups: wire.NoGroup, errs.TooManyOffsets: wire.SystemError,
	errs.TooManyPending: wire.Unavailable, errs.TooManyWaiters: wire.Busy, errs.ColdReadLimit: wire.Busy,
	errs.NoMemory: wire.SystemError, errs.NoMemoryForTopic: wire.NoPermission, errs.NoMemoryForGroup: wire.NoGroup, errs.NoMemoryForTransaction: wire.Unavailable,

	errs.DiskSlow: wire.Unavailable, errs.DiskFull: wire.Unavailable, errs.DiskFailed: wire.Unavailable, errs.Stopping: wire.Unavailable,
	errs.IsSlave: wire.Unavailable, errs.NotEnoughReplicas: wire.Unavailable, errs.NoSlave: wire.NoSlave, errs.SlaveSlow: wire.SlaveTimeout,
}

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
		typed := errs.From(err)
		return &wire.Error{Code: codes[typed.Kind], Remark: typed.Error()}, typed.Kind.Cause()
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
