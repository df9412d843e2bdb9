package timers

import (
	"context"
	"log/slog"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxPause is how soon a step of the clock is noticed, and a failure tried again.
const maxPause = time.Second

// Run delivers the timers of s as they fall due, until ctx ends.
func Run(ctx context.Context, s *store.Store, logger *slog.Logger) {
	pause := time.NewTimer(0)
	defer pause.Stop()
	for failing := false; ; {
		_, next, err := s.Timers().DeliverDue(ctx, s.Now().UnixMilli())
		if ctx.Err() != nil {
			return
		}
		sooner, wakeAt := s.Timers().Sooner(), s.Now().Add(maxPause).UnixMilli()
		if err == nil {
			wakeAt = min(wakeAt, next)
		} else {
			sooner = nil
		}
		if err != nil && !failing {
			logger.Error("cannot deliver the timers that are due; trying again every second", "error", err)
		}
		failing = err != nil
		pause.Reset(time.UnixMilli(wakeAt).Sub(s.Now()))
		select {
		case <-pause.C:
		case <-sooner:
		case <-ctx.Done():
			return
		}
	}
}
