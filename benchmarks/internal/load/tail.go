package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

var errAllRead = errors.New("every message has been read")

// Tail is Send, with groups of consumers that wait at the queues' ends. Each
// group reads every message, and latency runs from the send to the read.
func (g *Generator) Tail(ctx context.Context, target Target, limits Limits, groups, members int) (sent, read Summary, err error) {
	ends, err := g.ends(ctx, target)
	if err != nil {
		return sent, read, err
	}
	members = min(members, g.Queues)
	err = withReaders(ctx, target, groups*members, func(ctx context.Context, group *errgroup.Group, readers []reader) {
		meter := NewMeter(limits.Duration)
		var waiting sync.WaitGroup
		for i, r := range readers {
			share := map[int]int64{}
			for queue := i % members; queue < g.Queues; queue += members {
				share[queue] = ends[queue]
			}
			waiting.Add(1)
			group.Go(func() error {
				return r.follow(share, waiting.Done, func() *watcher { return &watcher{generator: g, recorder: recorder{meter: meter}} })
			})
		}
		group.Go(func() (err error) {
			waiting.Wait()
			if sent, err = g.Send(ctx, target, limits); err == nil {
				err = awaitCount(ctx, meter, sent.Messages*int64(groups))
			}
			read = meter.Stop()
			return cmp.Or(err, errAllRead)
		})
	})
	if errors.Is(err, errAllRead) {
		err = nil
	}
	return sent, read, err
}

// A watcher times messages from their send, for one goroutine. It is flushed after each pull.
type watcher struct {
	generator *Generator
	recorder  recorder
	// now is when the pull's first message was seen.
	now time.Duration
}

func (w *watcher) see(_ int64, uniqueKey string, body []byte) {
	if w.now == 0 {
		w.now = w.generator.now()
	}
	if _, sentAt, ok := w.generator.parse(uniqueKey); ok {
		w.recorder.add(1, len(body), w.now-sentAt)
	}
}

func (w *watcher) flush() {
	w.recorder.flush()
	w.now = 0
}

// awaitCount waits for as long as the meter keeps moving.
func awaitCount(ctx context.Context, meter *Meter, want int64) error {
	for seen := meter.messages(); seen < want; seen = meter.messages() {
		if err := until(ctx, func() (bool, error) { return meter.messages() > seen, nil }); err != nil {
			return fmt.Errorf("the consumers have read %d of %d messages: %w", seen, want, err)
		}
	}
	return nil
}
