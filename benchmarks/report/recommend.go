package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/flush"
)

// An Outcome says how a recommended policy stands to the goal.
type Outcome string

// The outcomes.
const (
	// Meets means in every run.
	Meets Outcome = "meets"
	// Borderline means in some runs only, with no other policy better by more than the noise.
	Borderline Outcome = "borderline"
	// Misses means that no policy meets the goal, and that this one comes closest.
	Misses Outcome = "misses"
)

// A Recommendation is the way to flush that suits the goal.
type Recommendation struct {
	Outcome Outcome `json:"outcome"`
	Policy  string  `json:"policy"`
	Flush   string  `json:"flush"`
	// IntervalMillis is left out for a durable policy.
	IntervalMillis float64 `json:"flush_interval_ms,omitempty"`
	Backend        string  `json:"backend"`
	ServeFlags     string  `json:"serve_flags"`
	// P99 is that of the worst run.
	P99 float64 `json:"p99_ms"`
	// A power cut may lose so many messages, which are those of so many milliseconds.
	LossMessages int64    `json:"loss_msgs"`
	LossMillis   float64  `json:"loss_ms"`
	Summary      string   `json:"summary"`
	Reasons      []string `json:"reasons"`
}

// Command is the line to copy.
func (c *Recommendation) Command() string { return "uringmq serve " + c.ServeFlags }

// A candidate is a policy on a backend, with what a power cut may cost it.
type candidate struct {
	*Result
	policy       Policy
	lossMessages int64
	lossMillis   float64
}

func (c candidate) String() string { return c.Policy + " on " + c.Backend }

func (c candidate) isDurable() bool { return flush.Mode(c.Flush).Durable() }

// candidates are the cases at the main settings and any backend, in the order of preference:
// the default, the other durable policies, and then the others by what they put at risk.
func (r *Report) candidates() (all []candidate) {
	base := r.base()
	for _, p := range r.Policies {
		for i := range r.Results {
			x := &r.Results[i]
			base.Policy, base.Backend = p.Name, x.Backend
			if !slices.Equal(x.words(), base.words()) {
				continue
			}
			c := candidate{Result: x, policy: p}
			if !c.isDurable() {
				c.lossMessages = max(x.PeakUnsyncedMessages, p.PowerCut.Lost, 1)
				// However little is sent, a message may wait out the interval and then the sync.
				c.lossMillis = max(p.IntervalMillis+r.Host.SyncP50Millis, 1000*float64(c.lossMessages)/x.MessagesPerSec)
			}
			all = append(all, c)
		}
	}
	rank := func(c candidate) int {
		return slices.Index([]flush.Mode{flush.Sync, flush.Each, flush.Async, flush.Memory}, flush.Mode(c.Flush))
	}
	slices.SortStableFunc(all, func(a, b candidate) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.policy.IntervalMillis, b.policy.IntervalMillis))
	})
	return all
}

// allowsLossOf holds for every durable policy. One that lost a message fails the run, which then gets no verdict.
func (g Goal) allowsLossOf(c candidate) bool {
	return c.isDurable() || c.lossMillis <= g.MaxLossMillis || c.lossMessages <= g.MaxLossMessages
}

// distance is, for each run, the largest factor by which a candidate missed the rate or the p99.
func (g Goal) distance(c candidate) (runs Runs) {
	for i, p99 := range c.P99ByRun {
		factor := g.Rate / c.RateByRun[i]
		if g.MaxP99 > 0 {
			factor = max(factor, p99/g.MaxP99)
		}
		runs = append(runs, factor)
	}
	return runs
}

// prefer returns the first candidate, unless a later one beats it.
func prefer(candidates []candidate, beats func(challenger, holder candidate) bool) candidate {
	holder := candidates[0]
	for _, c := range candidates[1:] {
		if beats(c, holder) {
			holder = c
		}
	}
	return holder
}

func those(candidates []candidate, holds func(candidate) bool) []candidate {
	return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return !holds(c) })
}

// choose never gives up safety, or a default, for a difference within the noise.
func (g Goal) choose(all []candidate) (candidate, Outcome) {
	allowed := those(all, g.allowsLossOf)
	meeting := those(allowed, func(c candidate) bool { return c.keeps(g.MaxP99) })
	if len(meeting) == 0 {
		if sometimes := those(allowed, func(c candidate) bool { return c.runsWithin(g.MaxP99) > 0 }); len(sometimes) > 0 {
			return prefer(sometimes, func(c, holder candidate) bool { return holder.P99ByRun.exceeds(c.P99ByRun) }), Borderline
		}
		// A bound on loss is not traded for latency.
		return prefer(allowed, func(c, holder candidate) bool { return g.distance(holder).exceeds(g.distance(c)) }), Misses
	}
	best := prefer(meeting, func(c, holder candidate) bool {
		if g.Rate == 0 {
			return c.RateByRun.exceeds(holder.RateByRun)
		}
		// Once the goal is met, a lower latency is worth no risk.
		return (c.isDurable() || c.Policy == holder.Policy) && holder.P99ByRun.exceeds(c.P99ByRun)
	})
	// One that comes first may have missed the bound only by chance.
	for _, c := range allowed {
		if c.Result == best.Result {
			break
		}
		sometimes := c.runsWithin(g.MaxP99) > 0 && !c.keeps(g.MaxP99)
		if sometimes && !c.P99ByRun.exceeds(best.P99ByRun) && !best.RateByRun.exceeds(c.RateByRun) {
			return c, Borderline
		}
	}
	return best, Meets
}

// recommend also returns the result that the recommendation rests on.
func (r *Report) recommend() (*Recommendation, *Result) {
	all, g := r.candidates(), r.Goal
	c, outcome := g.choose(all)
	flags := c.policy.ServeFlags + " --io " + c.Backend
	if c.Compression != "" {
		flags += " --compress " + c.Compression
	}
	return &Recommendation{
		Outcome: outcome, Policy: c.Policy, Flush: c.Flush, IntervalMillis: c.policy.IntervalMillis, Backend: c.Backend, ServeFlags: flags,
		P99: slices.Max(c.P99ByRun), LossMessages: c.lossMessages, LossMillis: c.lossMillis,
		Summary: fmt.Sprintf(map[Outcome]string{
			Meets:      "For %s, use %s:",
			Borderline: "For %s, the runs are too noisy to be sure, and the first choice is %s:",
			Misses:     "No policy meets the bounds: %s. The closest is %s:",
		}[outcome], g.text(r.base()), c),
		Reasons: g.reasons(c, outcome, all),
	}, c.Result
}

func (g Goal) text(base Settings) string {
	parts := []string{"the highest rate with " + count(base.InFlight) + " in flight"}
	if g.Rate > 0 {
		parts[0] = count(g.Rate) + " msg/s"
	}
	if g.MaxP99 > 0 {
		parts = append(parts, "a p99 of at most "+millis(g.MaxP99))
	}
	loss := "nothing"
	if g.MaxLossMillis > 0 {
		loss = "at most " + millis(g.MaxLossMillis) + " of messages"
	} else if g.MaxLossMessages > 0 {
		loss = "at most " + messages(g.MaxLossMessages)
	}
	return strings.Join(parts, ", ") + " and " + loss + " lost to a power cut"
}
