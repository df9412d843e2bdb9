package benchmarks

import (
	"context"
	"math"
	"slices"

	"github.com/uringmq/uringmq/benchmarks/report"
)

// ladder is the shares of the closed loop's rate that a search tries first. They are also the points of its plot.
var ladder = []float64{1.0 / 64, 1.0 / 16, 1.0 / 4, 1.0 / 2, 3.0 / 4, 1}

const (
	// searchPrecision ends a search, since runs differ by more.
	searchPrecision = 1.10
	// maxSteps follow the ladder. Four reach that precision from its widest gap.
	maxSteps = 6
)

// search measures c at fixed rates, to find the highest that keeps the goal's p99. Ceiling is the closed loop's rate.
func (r *run) search(ctx context.Context, c Case, ceiling float64) error {
	r.progress.stage = "trying fixed rates"
	var rates []float64
	for _, share := range ladder {
		rates = append(rates, roundRate(max(share*ceiling, float64(c.Batch))))
	}
	var plans []plan
	for _, c.Rate = range slices.Compact(rates) {
		plans = append(plans, plan{Case: c, repeats: r.Repeats})
	}
	r.progress.total -= len(ladder) * r.Repeats // measure counts its own plans
	if err := r.measure(ctx, plans); err != nil {
		return err
	}
	for range maxSteps {
		if c.Rate = r.nextRate(c.Batch); c.Rate == 0 {
			break
		}
		r.progress.total -= r.Repeats
		if err := r.measure(ctx, []plan{{Case: c, repeats: r.Repeats}}); err != nil {
			return err
		}
	}
	return nil
}

// nextRate halves the gap above the highest rate that kept the bound or, while there is no such gap, goes further out. It is 0 at the end.
func (r *run) nextRate(batch int) float64 {
	kept, next := r.report.Bracket()
	switch {
	case next == nil: // the closed loop had a bad moment
		return roundRate(max(kept.Rate*5/4, kept.Rate+1))
	case kept == nil:
		if lower := roundRate(next.Rate / 4); lower*r.Duration.Seconds() >= float64(report.FewRequests*batch) {
			return lower
		}
	case next.Rate > searchPrecision*kept.Rate:
		if between := roundRate(math.Sqrt(kept.Rate * next.Rate)); between > kept.Rate && between < next.Rate {
			return between
		}
	}
	return 0
}

// roundRate keeps two digits, and no fraction.
func roundRate(rate float64) float64 {
	unit := math.Pow10(max(int(math.Log10(rate))-1, 0))
	return math.Round(rate/unit) * unit
}
