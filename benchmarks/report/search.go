package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// HighestRate is the outcome of a search for the highest rate that keeps the goal's p99.
type HighestRate struct {
	// Rate kept the bound in every run, and P99 is the worst of those runs'. They are 0 if no rate did.
	Rate float64 `json:"rate"`
	P99  float64 `json:"p99_ms"`
	// Next is the next higher rate that was tried, or 0.
	Next    float64 `json:"next_rate,omitempty"`
	Summary string  `json:"summary"`
}

// keptUp reports whether a fixed rate was taken. A stall at the very end of a run leaves a few messages unsent.
func (x *Result) keptUp() bool {
	const tolerance = 0.02
	return x.Errors == 0 && float64(x.Unsent) <= tolerance*float64(x.Messages)*float64(len(x.RateByRun))
}

// runsWithin counts the runs that kept a bound on p99, where 0 is none. If the rate was not taken, no run counts.
func (x *Result) runsWithin(maxP99 float64) (runs int) {
	for _, p99 := range x.P99ByRun {
		if x.keptUp() && (maxP99 == 0 || p99 <= maxP99) {
			runs++
		}
	}
	return runs
}

func (x *Result) keeps(maxP99 float64) bool { return x.runsWithin(maxP99) == len(x.P99ByRun) }

// p99Text gives the range of the runs.
func (x *Result) p99Text() string {
	if low, high := figure(slices.Min(x.P99ByRun)), figure(slices.Max(x.P99ByRun)); low != high {
		return low + " to " + high + " ms"
	}
	return figure(x.P99) + " ms"
}

// fixedRates are the top layer's results at fixed rates and its most messages in flight, by rising rate.
func (r *Report) fixedRates() []Result {
	top := r.topResult()
	results := slices.DeleteFunc(slices.Clone(r.Results), func(x Result) bool { return x.Layer != top.Layer || x.InFlight != top.InFlight || x.Rate == 0 })
	slices.SortFunc(results, func(a, b Result) int { return cmp.Compare(a.Rate, b.Rate) })
	return results
}

// Bracket returns the highest rate so far that kept the goal's p99 in every run, and the next
// higher one that was tried. Either is nil if there is none. Latency need not rise with the rate:
// a host that idles between messages can be slower to respond.
func (r *Report) Bracket() (kept, next *Result) {
	results := r.fixedRates()
	for i := len(results) - 1; i >= 0; i-- {
		if results[i].keeps(r.Goal.MaxP99) {
			return &results[i], next
		}
		next = &results[i]
	}
	return nil, next
}

func (r *Report) highestRate() *HighestRate {
	results, bound := r.fixedRates(), millis(r.Goal.MaxP99)
	if len(results) == 0 {
		return nil
	}
	kept, next := r.Bracket()
	if kept == nil {
		best := slices.MinFunc(results, func(a, b Result) int { return cmp.Compare(slices.Max(a.P99ByRun), slices.Max(b.P99ByRun)) })
		summary := fmt.Sprintf("No rate from %s to %s msg/s kept a p99 of %s in every run. The closest was %s msg/s, with %s.",
			count(results[0].Rate), count(results[len(results)-1].Rate), bound, count(best.Rate), best.p99Text())
		return &HighestRate{Summary: strings.TrimSpace(summary + " " + best.latenessText(r.Goal.MaxP99))}
	}
	h := &HighestRate{Rate: kept.Rate, P99: slices.Max(kept.P99ByRun)}
	h.Summary = fmt.Sprintf("The highest rate that kept a p99 of %s in every run is %s msg/s, with %s.", bound, count(kept.Rate), kept.p99Text())
	if next == nil {
		h.Summary += " No higher rate was tried."
	} else {
		h.Next = next.Rate
		h.Summary += fmt.Sprintf(" At %s msg/s %s.", count(next.Rate), next.missText(r.Goal.MaxP99))
		if text := next.latenessText(r.Goal.MaxP99); text != "" {
			h.Summary += " " + text
		}
		if next.keptUp() && !next.P99ByRun.exceeds(kept.P99ByRun) {
			h.Summary += " The two rates' p99 differ by less than the noise, so the true limit may be higher."
		}
	}
	if i := slices.IndexFunc(results, func(x Result) bool { return x.Rate < kept.Rate && !x.keeps(r.Goal.MaxP99) }); i >= 0 {
		h.Summary += fmt.Sprintf(" A lower rate does not assure it: at %s msg/s %s.", count(results[i].Rate), results[i].missText(r.Goal.MaxP99))
	}
	return h
}

// latenessText is empty unless the generator may be why a bound was missed. It is also late when
// all that may be in flight is, and that is not its fault.
func (x *Result) latenessText(maxP99 float64) string {
	inFlight := x.Rate * (x.P99 - x.Lateness.P99) / 1000
	if !x.keptUp() || x.keeps(maxP99) || x.Lateness.P99 < mostly*x.P99 || inFlight >= mostly*float64(x.InFlight) {
		return ""
	}
	return fmt.Sprintf("The generator itself sent up to %s ms late there, so one on another host may see less.", figure(x.Lateness.P99))
}

// missText says how a result missed a bound on p99.
func (x *Result) missText(maxP99 float64) string {
	switch runs := x.runsWithin(maxP99); {
	case x.Errors > 0:
		return count(x.Errors) + " messages were rejected"
	case !x.keptUp():
		return "it fell behind, and took " + count(x.MessagesPerSec) + " msg/s"
	case runs > 0:
		return fmt.Sprintf("p99 was %s, within the bound in %d of %d runs", x.p99Text(), runs, len(x.P99ByRun))
	default:
		return "p99 was " + x.p99Text()
	}
}
