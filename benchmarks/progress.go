package benchmarks

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

// timedShare is the part of a trial's progress that is its timed phase; the rest is reading back.
const timedShare = 0.7

// A progress turns the phases of each trial into a fraction of the whole run.
type progress struct {
	report func(doing string, fraction float64)
	// done counts the trials that are over, of total.
	done, total int
	// layer is that of the current trial.
	layer Layer
	// stage, if set, is shown in place of layer and phase. A sweep has too many trials to name each.
	stage string
}

// showTimed reports progress by the clock until the returned function is called.
func (p *progress) showTimed(doing string, duration time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	began := time.Now()
	var showing sync.WaitGroup
	showing.Go(func() {
		for err := error(nil); err == nil; err = wait.Sleep(ctx, 200*time.Millisecond) {
			p.show(doing, timedShare*min(1, time.Since(began).Seconds()/duration.Seconds()))
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

func (p *progress) showReading(done float64) { p.show("reading back", timedShare+(1-timedShare)*done) }

func (p *progress) show(doing string, fraction float64) {
	p.report(cmp.Or(p.stage, string(p.layer)+": "+doing), (float64(p.done)+min(fraction, 1))/float64(p.total))
}
