package broker

import (
	"context"
	"errors"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/segment"
)

// refusal gives an error of the store the response code that makes clients do
// the right thing. None of them is 10 to 12, which clients count as sent.
func refusal(err error) error {
	code := remoting.SystemError
	switch {
	case errors.As(err, new(*remoting.Error)):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return remoting.Errorf(remoting.Unavailable, "the disk is not keeping up, and the write buffer stayed full; the request was not stored")
	case errors.Is(err, flush.ErrFollowing):
		return errSlave
	case errors.Is(err, record.ErrTooLarge):
		code = remoting.IllegalMessage
	case errors.Is(err, store.ErrInvalid):
		code = remoting.BadParameter
	case errors.Is(err, store.ErrNotFound):
		code = remoting.NoTopic
	case errors.Is(err, segment.ErrFull), errors.Is(err, store.ErrTooManyHeld), errors.Is(err, flush.ErrFailed), errors.Is(err, flush.ErrClosed):
		code = remoting.Unavailable
	}
	return &remoting.Error{Code: code, Remark: err.Error()}
}
