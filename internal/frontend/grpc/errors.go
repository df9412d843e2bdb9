package grpc

import (
	"errors"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/frontend/grpc/server"
)

// maxErrorText keeps an error from repeating a huge input.
const maxErrorText = 1024

// codeByKind has the code that makes clients do the right thing. They back off after TOO_MANY_REQUESTS, and
// give up on a receipt handle only after INVALID_RECEIPT_HANDLE. A kind that is not listed is an internal error.
var codeByKind = [errs.Kinds]api.Code{
	errs.Invalid: api.Code_BAD_REQUEST, errs.InvalidMessage: api.Code_BAD_REQUEST, errs.OutOfRange: api.Code_BAD_REQUEST,
	errs.MessageTooLarge: api.Code_MESSAGE_BODY_TOO_LARGE,
	errs.BadFilter:       api.Code_ILLEGAL_FILTER_EXPRESSION, errs.SQLDisabled: api.Code_ILLEGAL_FILTER_EXPRESSION,
	errs.Forbidden: api.Code_FORBIDDEN, errs.Unauthorized: api.Code_UNAUTHORIZED,
	errs.TopicNotFound: api.Code_TOPIC_NOT_FOUND, errs.GroupNotFound: api.Code_CONSUMER_GROUP_NOT_FOUND, errs.MessageNotFound: api.Code_NOT_FOUND,
	errs.TransactionNotFound: api.Code_INVALID_TRANSACTION_ID, errs.StaleHandle: api.Code_INVALID_RECEIPT_HANDLE,

	errs.TooManyTopics: api.Code_FORBIDDEN, errs.TooManyGroups: api.Code_FORBIDDEN, errs.TooManyOffsets: api.Code_FORBIDDEN,
	errs.NoMemoryForTopic: api.Code_FORBIDDEN, errs.NoMemoryForGroup: api.Code_FORBIDDEN,
	errs.TooManyPending: api.Code_TOO_MANY_REQUESTS, errs.TooManyWaiters: api.Code_TOO_MANY_REQUESTS, errs.TooManyLeases: api.Code_TOO_MANY_REQUESTS,
	errs.ColdReadLimit: api.Code_TOO_MANY_REQUESTS, errs.NoMemory: api.Code_TOO_MANY_REQUESTS, errs.NoMemoryForTransaction: api.Code_TOO_MANY_REQUESTS,

	errs.DiskSlow: api.Code_MASTER_PERSISTENCE_TIMEOUT, errs.SlaveSlow: api.Code_SLAVE_PERSISTENCE_TIMEOUT,
	errs.IsSlave: api.Code_HA_NOT_AVAILABLE, errs.NotEnoughReplicas: api.Code_HA_NOT_AVAILABLE, errs.NoSlave: api.Code_HA_NOT_AVAILABLE,
}

// translate returns an error's status, and the cause under which it is counted, if any.
func translate(err error) (failure *api.Status, cause string) {
	code := api.Code_INTERNAL_SERVER_ERROR
	own, isOwn := errors.AsType[*api.Error](err)
	switch {
	case isOwn:
		code, cause = own.Code, causeOf(own.Code)
	case errors.Is(err, server.ErrBusy):
		code, cause = api.Code_TOO_MANY_REQUESTS, "busy"
	case errors.Is(err, server.ErrTooLarge):
		code, cause = api.Code_PAYLOAD_TOO_LARGE, "frame_size"
	case errors.Is(err, server.ErrUndecodable):
		code, cause = api.Code_BAD_REQUEST, "malformed"
	default:
		typed := errs.From(err)
		err, cause = typed, typed.Kind.Cause()
		if listed := codeByKind[typed.Kind]; listed != api.Code_CODE_UNSPECIFIED {
			code = listed
		}
	}
	text := err.Error()
	return &api.Status{Code: code, Message: validText(text[:min(len(text), maxErrorText)])}, cause
}

// causeOf is for the errors that this front end makes itself.
func causeOf(code api.Code) string {
	switch code {
	case api.Code_UNSUPPORTED:
		return "unsupported"
	case api.Code_MESSAGE_BODY_TOO_LARGE, api.Code_MESSAGE_PROPERTIES_TOO_LARGE:
		return "message_size"
	case api.Code_TOO_MANY_REQUESTS:
		return "busy"
	case api.Code_FORBIDDEN:
		return "permission"
	case api.Code_INTERNAL_SERVER_ERROR, api.Code_MESSAGE_NOT_FOUND:
		return ""
	}
	return "invalid"
}

// isOrdinary is true of the failures that a healthy client meets.
func isOrdinary(code api.Code) bool { return code == api.Code_MESSAGE_NOT_FOUND }

// transportCode is the gRPC status of a stream that ends by a failure.
func transportCode(code api.Code) codes.Code {
	switch {
	case code == api.Code_UNAUTHORIZED:
		return codes.PermissionDenied
	case code == api.Code_TOO_MANY_REQUESTS:
		return codes.ResourceExhausted
	case code < api.Code_INTERNAL_SERVER_ERROR:
		return codes.InvalidArgument
	}
	return codes.Unavailable
}

// validText makes text fit for a string of protobuf. Remoting's clients can store any bytes.
func validText[T string | []byte](text T) string { return strings.ToValidUTF8(string(text), "\uFFFD") }
