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

// Throttle lets each place in the code log a burst of lines, and then one a
// minute: the latest, with the count of those that it stands for.
func Throttle(next slog.Handler) slog.Handler {
	return throttle{next, &sites{byCaller: map[caller]*site{}}}
}

// kinds bounds the allowances of one place in the code.
const kinds = 61

type kindKey struct{}

// WithKind gives a line the allowance of its kind, so that a flood of one kind
// does not hide the others from the same place. Kinds may share one.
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

// sites are keyed by the caller, not by the text, so that nobody can make more of them.
type sites struct {
	mu       sync.Mutex
	byCaller map[caller]*site
}

type site struct {
	allowance *rate.Limiter
	// latest is the last of the held lines, which goes to handler.
	held    int
	latest  slog.Record
	handler slog.Handler
}

func (t throttle) WithAttrs(attrs []slog.Attr) slog.Handler {
	return throttle{t.Handler.WithAttrs(attrs), t.sites}
}

func (t throttle) WithGroup(name string) slog.Handler {
	return throttle{t.Handler.WithGroup(name), t.sites}
}

func (t throttle) Handle(ctx context.Context, line slog.Record) error {
	kind, _ := ctx.Value(kindKey{}).(uint)
	if t.hold(caller{line.PC, kind}, line) {
		return nil
	}
	return t.Handler.Handle(ctx, line)
}

func (t throttle) hold(from caller, line slog.Record) bool {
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
	if s.held == 0 {
		if s.allowance.Allow() {
			return false
		}
		time.AfterFunc(s.allowance.Reserve().Delay(), func() { t.release(s) })
	}
	s.held, s.latest, s.handler = s.held+1, line.Clone(), t.Handler
	return true
}

func (t throttle) release(s *site) {
	t.mu.Lock()
	times, line, handler := s.held, s.latest, s.handler
	s.held, s.latest = 0, slog.Record{}
	t.mu.Unlock()
	line.AddAttrs(slog.Int("times", times))
	_ = handler.Handle(context.Background(), line) // there is nowhere else to say so
}
