package broker

import (
	"errors"
	"time"

	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/server"
	"github.com/uringmq/uringmq/internal/stats"
)

var processStart = time.Now()

// uptime reads one clock, where time.Now reads two. It is never 0.
func uptime() time.Duration { return time.Since(processStart) + 1 }

// A call is a request on its way to an answer.
type call struct {
	request remoting.Header
	// arrived is the uptime at which the connection began on the requests that came with it.
	arrived time.Duration
}

func (c call) outcome(response int) stats.Outcome {
	o := stats.Outcome{Request: int32(c.request.Code), Response: int32(response), OneWay: c.request.IsOneWay()}
	if response == remoting.UnknownRequest {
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
func (s *session) postpone(request remoting.Header) call {
	s.postponed = true
	return call{request, s.arrived}
}

// conclude ends a postponed request, and answers it if it has failed.
func (s *session) conclude(c call, err error) {
	response := remoting.Success
	if err != nil {
		var frame []byte
		frame, response = s.refuse(nil, c.request, err)
		s.conn.Write(frame)
	} else if c.request.Code == remoting.PullMessage || c.request.Code == remoting.LitePullMessage {
		return // answerPull has counted it, under its own code
	}
	s.config.Calls.Count(c.outcome(response), uptime()-c.arrived, 1)
}

// unanswered is a refusal that the client must not hear.
type unanswered struct{ error }

func (u unanswered) Unwrap() error { return u.error }

// refuse counts a failed request, and appends its answer.
func (b *Broker) refuse(dst []byte, request remoting.Header, err error) (_ []byte, response int) {
	failure := b.countRefusal(err)
	if !errors.As(err, new(unanswered)) {
		dst = server.AppendError(dst, request, failure)
	}
	return dst, failure.Code
}

func (b *Broker) countRefusal(err error) *remoting.Error {
	failure, cause := classify(err)
	if cause != "" {
		b.config.Refusals.Count(cause)
	}
	return failure
}
