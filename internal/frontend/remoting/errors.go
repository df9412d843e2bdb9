package remoting

import (
	"context"
	"errors"
	"slices"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// codes has the response code that makes clients do the right thing. Clients count 10 to 12 as sent, so only a stored message gets one of those.
var codes = [errs.Kinds]int{
	errs.Internal: wire.SystemError, errs.Invalid: wire.BadParameter, errs.InvalidMessage: wire.IllegalMessage, errs.MessageTooLarge: wire.IllegalMessage,
	errs.BadFilter: wire.BadExpression, errs.SQLDisabled: wire.SystemError, errs.OutOfRange: wire.SystemError, errs.StaleHandle: wire.SystemError,
	errs.NoSubscription: wire.NoSubscription, errs.StaleSubscription: wire.StaleSubscription,
	errs.Forbidden: wire.NoPermission, errs.Unauthorized: wire.NoPermission,

	errs.TopicNotFound: wire.NoTopic, errs.GroupNotFound: wire.NoGroup, errs.OffsetNotFound: wire.NotFound,
	errs.MessageNotFound: wire.SystemError, errs.TransactionNotFound: wire.SystemError, errs.Unreachable: wire.SystemError,

	errs.TooManyTopics: wire.NoPermission, errs.TooManyGroups: wire.NoGroup, errs.TooManyOffsets: wire.SystemError,
	errs.TooManyPending: wire.Unavailable, errs.TooManyWaiters: wire.Busy, errs.TooManyLeases: wire.Busy, errs.ColdReadLimit: wire.Busy,
	errs.NoMemory: wire.SystemError, errs.NoMemoryForTopic: wire.NoPermission, errs.NoMemoryForGroup: wire.NoGroup, errs.NoMemoryForTransaction: wire.Unavailable,

	errs.DiskSlow: wire.Unavailable, errs.DiskFull: wire.Unavailable, errs.DiskFailed: wire.Unavailable, errs.Stopping: wire.Unavailable,
	errs.IsSlave: wire.Unavailable, errs.NotEnoughReplicas: wire.Unavailable, errs.NoSlave: wire.NoSlave, errs.SlaveSlow: wire.SlaveTimeout,
}

// causeByCode is for the errors that this front end makes itself. Those with other codes are not counted.
var causeByCode = map[int]string{wire.Busy: "busy", wire.UnknownRequest: "unsupported", wire.NoPermission: "permission", wire.BadParameter: "invalid"}

// translate returns an error's response, and the cause under which it is counted, if any.
func translate(err error) (failure *wire.Error, cause string) {
	if failure, ok := errors.AsType[*wire.Error](err); ok {
		return failure, causeByCode[failure.Code]
	}
	typed := errs.From(err)
	failure = &wire.Error{Code: codes[typed.Kind], Remark: typed.Error()}
	if special, ok := errors.AsType[recoded](err); ok {
		failure.Code = special.code
	}
	return failure, typed.Kind.Cause()
}

// A recoded error is one for which its request has a response code of its own.
type recoded struct {
	error
	code int
}

func (r recoded) Unwrap() error { return r.error }

// withCode gives err, which is not nil, the response code if it is of one of the kinds.
func withCode(err error, code int, kinds ...errs.Kind) error {
	if slices.Contains(kinds, errs.KindOf(err)) {
		return recoded{err, code}
	}
	return err
}

// A withheld error is one that the client must not hear.
type withheld struct{ error }

func (w withheld) Unwrap() error { return w.error }

// withhold is for a client that would lose messages by an error. Left to time out, it tries again.
func (s *session) withhold(request wire.Header, err error) error {
	if request.Code == wire.QueryConsumerOffset {
		s.conn.Hangup() // This spares the client the wait.
	}
	return withheld{err}
}

// appendError counts and logs a failed request, and appends its response. Fields are the request's, or nil if they are gone.
func (f *frontEnd) appendError(dst []byte, conn *server.Conn, request wire.Header, fields []wire.Field, err error) (_ []byte, code int) {
	failure := f.report(conn, request, fields, err)
	if !errors.As(err, new(withheld)) {
		dst = server.AppendError(dst, request, failure)
	}
	return dst, failure.Code
}

// report counts and logs a failed request, and returns its response.
func (f *frontEnd) report(conn *server.Conn, request wire.Header, fields []wire.Field, err error) *wire.Error {
	failure, cause := translate(err)
	// Tools ask for a topic's settings to learn whether it exists.
	if isAnswer := request.Code == wire.GetTopicConfig && failure.Code == wire.NoTopic; cause != "" && !isAnswer {
		f.meters.Refusals.Count(cause)
	}
	if !isOrdinary(request.Code, failure.Code, err) {
		conn.LogRejection(request, fields, failure)
	}
	return failure
}

// isOrdinary is true of the responses that RocketMQ spells as errors: there is no such thing, or the master has stored it alone.
func isOrdinary(request, response int, err error) bool {
	switch {
	case errors.Is(err, context.Canceled): // The client has left.
		return true
	case request == wire.ViewMessageByID:
		return errs.KindOf(err) == errs.MessageNotFound
	case request == wire.GetTopicConfig: // Tools ask before they make a topic.
		return response == wire.NoTopic
	case request == wire.ExplainMessage: // Only another broker may know the group.
		return response == wire.NoGroup
	case request == wire.GetConsumerList, request == wire.GetProducerConnections, request == wire.GetBrokerStats:
		return response == wire.SystemError
	}
	return response == wire.NotFound || response == wire.ConsumerOffline || countsAsSent(response)
}

// countsAsSent is true of the codes by which a master that goes on alone says so.
func countsAsSent(code int) bool { return code == wire.NoSlave || code == wire.SlaveTimeout }
