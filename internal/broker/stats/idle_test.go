package stats

import (
	"math"
	"sync"
	"testing"
	"time"
)

func TestAnIdleMeterIsNotSampledAndKeepsItsRates(t *testing.T) {
	var board Registry
	now, intake := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), board.NewTopicMeters()
	for _, phase := range []struct {
		span      time.Duration
		perSecond int
	}{{2 * time.Hour, 100}, {5 * time.Minute, 0}, {30 * time.Second, 50}, {3 * time.Hour, 0}, {10 * time.Minute, 7}, {25 * time.Hour, 0}} {
		for end := now.Add(phase.span); now.Before(end); {
			now = now.Add(time.Second)
			if phase.perSecond > 0 {
				intake.Count(phase.perSecond, 0)
				board.Puts.Count(phase.perSecond, 0)
			}
			board.Sample(now)
		}
		if active := len(board.sampler.active); active != min(phase.perSecond, 1) {
			t.Errorf("after %+v, %d meters are sampled", phase, active)
		}
		// The board's own meter is sampled every second. A window may be a tenth longer than its name says.
		for w := range windows {
			if got, want := intake.MessageRate(w, now), board.Puts.MessageRate(w, now); math.Abs(got-want) > want/10 {
				t.Errorf("after %+v the rate over %v is %v, want %v", phase, lengths[w], got, want)
			}
		}
	}
}

func TestACountDuringASampleIsNotMissed(t *testing.T) {
	var board Registry
	intake := board.NewTopicMeters()
	for range 2000 {
		var counting sync.WaitGroup
		counting.Go(func() { intake.Count(1, 0) })
		board.Sample(time.Now())
		counting.Wait()
		board.Sample(time.Now())
		board.Sample(time.Now())
		if intake.last != intake.Totals() || len(board.sampler.active) > 0 {
			t.Fatalf("sampled %v of %v, and %d meters are listed", intake.last, intake.Totals(), len(board.sampler.active))
		}
	}
}
