package server

import (
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/base/logs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	// repeatInterval is how often the same error is logged for one connection.
	repeatInterval = time.Minute
	// maxLoggedName bounds a name that nothing has checked yet.
	maxLoggedName = 255
	// maxRemark keeps an error from repeating a huge input.
	maxRemark = 1024
)

// subjects are the fields in which requests name their topic and group. A send uses the letters.
var subjects = map[string]string{
	"topic": "topic", "b": "topic", "consumerGroup": "group", "group": "group", "groupName": "group", "producerGroup": "group", "a": "group",
}

var errorSeed = maphash.MakeSeed()

// recentErrors keeps a client that repeats one bad request from using up the log lines that other clients' errors need.
type recentErrors struct {
	mu    sync.Mutex
	slots [8]struct {
		hash  uint64
		until time.Duration
	}
	next int
}

func (r *recentErrors) isRepeat(hash uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := Uptime()
	for _, slot := range r.slots {
		if slot.hash == hash && now < slot.until {
			return true
		}
	}
	r.slots[r.next].hash, r.slots[r.next].until = hash, now+repeatInterval
	r.next = (r.next + 1) % len(r.slots)
	return false
}

// LogRejection logs a request that has failed, since many clients hide the error from their users.
// Fields are the request's, or nil if they are gone.
func (c *Conn) LogRejection(request wire.Header, fields []wire.Field, err error) {
	response, cause := codeAndRemark(err)
	if c.recentErrors.isRepeat(maphash.String(errorSeed, cause) + uint64(request.Code)) {
		return
	}
	attrs := []slog.Attr{slog.String("client", c.Remote.String()), slog.String("request", wire.RequestName(request.Code)), slog.Int("code", request.Code)}
	const maxAttrs = 5
	for _, f := range fields {
		if subject := subjects[string(f.Name)]; subject != "" && len(attrs) < maxAttrs {
			attrs = append(attrs, slog.String(subject, string(f.Value[:min(len(f.Value), maxLoggedName)])))
		}
	}
	attrs = append(attrs, slog.Int("response", response), slog.String("error", cause))
	ctx := logs.WithKind(context.Background(), uint(request.Code*31+response))
	c.options.Logger.LogAttrs(ctx, slog.LevelWarn, "refusing a request", attrs...)
}

// AppendError appends the response to a failed request, unless that is one-way.
func AppendError(dst []byte, request wire.Header, err error) []byte {
	if request.IsOneWay() {
		return dst
	}
	code, remark := codeAndRemark(err)
	w := wire.Begin(dst, request.Response(code), remark)
	return w.End(0)
}

// codeAndRemark takes an error that is not a *wire.Error for a system error.
func codeAndRemark(err error) (code int, remark string) {
	failure, ok := errors.AsType[*wire.Error](err)
	if !ok {
		failure = &wire.Error{Code: wire.SystemError, Remark: err.Error()}
	}
	return failure.Code, failure.Remark[:min(len(failure.Remark), maxRemark)]
}
