package broker

import (
	"context"
	"errors"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

var processStart = time.Now()

// uptime reads one clock, where time.Now reads two. It is never 0.
func uptime() time.Duration { return time.Since(processStart) + 1 }

// A call is a request on its way to an answer.
type call struct {
	request wire.Header
	// arrived is the uptime at which the connection began on the requests that came with it.
	arrived time.Duration
}

func (c call) outcome(response int) stats.Outcome {
	o := stats.Outcome{Request: int32(c.request.Code), Response: int32(response), OneWay: c.request.IsOneWay()}
	if response == wire.UnknownRequest {
		o.Request = stats.UnsupportedRequest
	}
	return o
}

// A streak gathers one goroutine's requests that arrived together and ended alike,
// so that they read the clock and touch the shared meters once.
type streak struct {
	calls   *stats.Calls
	outcome stats.Outcome
	arrived time.Duration
	length  int64
}

func (s *streak) add(c call, response int) {
	if outcome := c.outcome(response); outcome != s.outcome || c.arrived != s.arrived {
		s.end()
		s.outcome, s.arrived = outcome, c.arrived
	}
	s.length++
}

func (s *streak) end() {
	if s.length > 0 {
		s.calls.Count(s.outcome, uptime()-s.arrived, s.length)
		s.length = 0
	}
}

// postpone says that another goroutine will answer the request in hand.
func (s *session) postpone(request wire.Header) call {
	s.postponed = true
	return call{request, s.arrived}
}

// conclude ends a postponed request, and answers it if it has failed.
func (s *session) conclude(c call, err error) {
	response := wire.Success
	if err != nil {
		var frame []byte
		frame, response = s.refuse(nil, c.request, nil, err)
		s.conn.Write(frame)
	} else if c.request.Code == wire.PullMessage || c.request.Code == wire.LitePullMessage {
		return // answerPull has counted it, under its own code
	}
	s.config.Calls.Count(c.outcome(response), uptime()-c.arrived, 1)
}

// unanswered is a refusal that the client must not hear.
type unanswered struct{ error }

func (u unanswered) Unwrap() error { return u.error }

// refuse notes a failed request, and appends its answer.
func (s *session) refuse(dst []byte, request wire.Header, fields []wire.Field, err error) (_ []byte, response int) {
	failure := s.noteFailure(request, fields, err)
	if !errors.As(err, new(unanswered)) {
		dst = server.AppendError(dst, request, failure)
	}
	return dst, failure.Code
}

// noteFailure counts and logs a refusal, and returns the answer.
func (s *session) noteFailure(request wire.Header, fields []wire.Field, err error) *wire.Error {
	failure, cause := classify(err)
	if cause != "" {
		s.config.Refusals.Count(cause)
	}
	if !isOrdinary(request.Code, err) {
		s.conn.LogRefusal(request, fields, failure)
	}
	return failure
}

// isOrdinary is true of the answers that RocketMQ spells as errors: there is no such thing, or the master has stored it alone.
func isOrdinary(request int, err error) bool {
	answer, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return errors.Is(err, context.Canceled) || errs.KindOf(err).IsStored()
	}
	switch request {
	case wire.GetConsumerList, wire.GetProducerConnections, wire.GetBrokerStats, wire.ViewMessageByID:
		if answer.Code == wire.SystemError {
			return true
		}
	}
	return answer.Code == wire.NotFound || answer.Code == wire.ConsumerOffline || countsAsSent(answer.Code)
}
