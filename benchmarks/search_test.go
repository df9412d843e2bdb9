package benchmarks

import (
	"slices"
	"testing"
	"time"

	"github.com/uringmq/uringmq/benchmarks/report"
)

func TestASearchEndsJustBelowTheLimit(t *testing.T) {
	const ceiling = 640_000
	// Nothing is found below the rate at which a run is too small to have a p99.
	for limit, least := range map[float64]float64{900_000: 820_000, 400_000: 360_000, 41_000: 37_000, 3000: 2700, 50: 0} {
		r := &run{Config: Config{Duration: time.Second}, report: report.Report{Goal: report.Goal{MaxP99: 1}}}
		measure := func(rate float64) {
			r.report.Results = append(r.report.Results, report.Result{Settings: report.Settings{Rate: rate}, P99ByRun: report.Runs{rate / limit}})
		}
		for _, share := range ladder {
			measure(share * ceiling)
		}
		for rate := r.nextRate(1); rate > 0 && len(r.report.Results) < len(ladder)+maxSteps; rate = r.nextRate(1) {
			measure(rate)
		}
		var found float64
		if kept, _ := r.report.Bracket(); kept != nil {
			found = kept.Rate
		}
		if found < least || found > limit || r.nextRate(1) != 0 {
			t.Errorf("with a limit of %g it found %g, and would go on to %g", limit, found, r.nextRate(1))
		}
	}
}

func TestAnIntervalIsFittedToTheBoundOnLoss(t *testing.T) {
	const ms = time.Millisecond
	for goal, want := range map[report.Goal][]time.Duration{
		{}:                                    {10 * ms, 200 * ms},
		{MaxLossMillis: 101}:                  {10 * ms, 50 * ms, 200 * ms},
		{MaxLossMillis: 20}:                   {10 * ms, 200 * ms},
		{MaxLossMillis: 60_000}:               {10 * ms, 200 * ms},
		{MaxLossMessages: 100, Rate: 10_000}:  {5 * ms, 10 * ms, 200 * ms},
		{MaxLossMessages: 100, Rate: 100_000}: {10 * ms, 200 * ms},
	} {
		s := Sweep{Intervals: []time.Duration{10 * ms, 200 * ms}}
		s.FitInterval(goal)
		if !slices.Equal(s.Intervals, want) {
			t.Errorf("%+v: got %v", goal, s.Intervals)
		}
	}
}
