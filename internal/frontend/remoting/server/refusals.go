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
	// repeatInterval is how often one connection's same refusal is logged.
	repeatInterval = time.Minute
	// maxLoggedName bounds a name that nothing has checked yet.
	maxLoggedName = 255
)

// subjects are the fields in which requests name what they are about. A send's are letters.
var subjects = map[string]string{
	"topic": "topic", "b": "topic", "consumerGroup": "group", "group": "group", "groupName": "group", "producerGroup": "group", "a": "group",
}

var refusalSeed = maphash.MakeSeed()

// recentRefusals keeps a client that repeats one refusal from using up the lines that others' need.
type recentRefusals struct {
	mu    sync.Mutex
	slots [8]struct {
		hash  uint64
		until time.Duration
	}
	next int
}

func (r *recentRefusals) isRepeat(hash uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := uptime()
	for _, slot := range r.slots {
		if slot.hash == hash && now < slot.until {
			return true
		}
	}
	r.slots[r.next].hash, r.slots[r.next].until = hash, now+repeatInterval
	r.next = (r.next + 1) % len(r.slots)
	return false
}

// LogRefusal says that a request was refused, since many clients keep that from their users.
// Fields are the request's, or nil if they are gone.
func (c *Conn) LogRefusal(request wire.Header, fields []wire.Field, err error) {
	response, cause := wire.SystemError, err.Error()
	if failure, ok := errors.AsType[*wire.Error](err); ok {
		response, cause = failure.Code, failure.Remark
	}
	if c.refusals.isRepeat(maphash.String(refusalSeed, cause) + uint64(request.Code)) {
		return
	}
	attrs := []slog.Attr{slog.String("client", c.Remote.String()), slog.String("request", wire.RequestName(request.Code)), slog.Int("code", request.Code)}
	const maxAttrs = 5
	for _, f := range fields {
		if subject := subjects[string(f.Name)]; subject != "" && len(attrs) < maxAttrs {
			attrs = append(attrs, slog.String(subject, string(f.Value[:min(len(f.Value), maxLoggedName)])))
		}
	}
	attrs = append(attrs, slog.Int("response", response), slog.String("error", cause[:min(len(cause), maxRemark)]))
	ctx := logs.WithKind(context.Background(), uint(request.Code*31+response))
	c.options.Logger.LogAttrs(ctx, slog.LevelWarn, "refusing a request", attrs...)
}
