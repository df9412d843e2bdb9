// Package logs keeps a fault that repeats from flooding the log, and a blocked log from stopping the process.
package logs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// Errors get more lines, since each may name another damaged file or lost message.
	burst, errorBurst = 20, 100
	interval          = time.Minute
)

// Throttle lets each call site log a burst of lines, and then one a
// minute: the latest, with the count of those that it stands for.
func Throttle(next slog.Handler) slog.Handler {
	return throttle{next, &sites{byCaller: map[caller]*site{}}}
}

// kinds bounds the allowances of one call site.
const kinds = 61

type kindKey struct{}

// WithKind gives a line the allowance of its kind, so that a flood of one kind
// does not hide the others from the same call site. Kinds that are equal modulo kinds share an allowance.
func WithKind(ctx context.Context, kind uint) context.Context {
	return context.WithValue(ctx, kindKey{}, kind%kinds)
}

type caller struct {
	pc   uintptr
	kind uint
}

type throttle struct {
	slog.Handler
	*sites
}

// sites are keyed by the caller and not by the text, so that a client's input cannot add to them.
type sites struct {
	mu       sync.Mutex
	byCaller map[caller]*site
}

type site struct {
	allowance *rate.Limiter
	// suppressed counts the lines since the allowance ran out. Latest is the last of them, and goes to handler.
	suppressed int
	latest     slog.Record
	handler    slog.Handler
}

func (t throttle) WithAttrs(attrs []slog.Attr) slog.Handler {
	return throttle{t.Handler.WithAttrs(attrs), t.sites}
}

func (t throttle) WithGroup(name string) slog.Handler {
	return throttle{t.Handler.WithGroup(name), t.sites}
}

func (t throttle) Handle(ctx context.Context, line slog.Record) error {
	kind, _ := ctx.Value(kindKey{}).(uint)
	if t.suppress(caller{line.PC, kind}, line) {
		return nil
	}
	return t.Handler.Handle(ctx, line)
}

// suppress reports whether a line is beyond its site's allowance. The latest such line is logged once the allowance permits.
func (t throttle) suppress(from caller, line slog.Record) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.byCaller[from]
	if s == nil {
		s = &site{allowance: rate.NewLimiter(rate.Every(interval), burst)}
		t.byCaller[from] = s
		if line.Level >= slog.LevelError {
			s.allowance = rate.NewLimiter(rate.Every(interval), errorBurst)
		}
	}
	if s.suppressed == 0 {
		if s.allowance.Allow() {
			return false
		}
		time.AfterFunc(s.allowance.Reserve().Delay(), func() { t.flush(s) })
	}
	s.suppressed, s.latest, s.handler = s.suppressed+1, line.Clone(), t.Handler
	return true
}

func (t throttle) flush(s *site) {
	t.mu.Lock()
	times, line, handler := s.suppressed, s.latest, s.handler
	s.suppressed, s.latest = 0, slog.Record{}
	t.mu.Unlock()
	line.AddAttrs(slog.Int("times", times))
	_ = handler.Handle(context.Background(), line) // there is nowhere to report a failed log
}
