package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Goal is what the user asked of a run.
type Goal struct {
	// Rate is that of a comparison of flush policies, or 0 for as much as each takes.
	Rate float64 `json:"rate,omitempty"`
	// MaxP99 is in milliseconds, or 0 for no bound.
	MaxP99 float64 `json:"max_p99_ms,omitempty"`
	// A power cut may lose so many acknowledged messages, or those of so many milliseconds. At most one is set.
	MaxLossMessages int64   `json:"max_loss_msgs,omitempty"`
	MaxLossMillis   float64 `json:"max_loss_ms,omitempty"`
}

// A Verdict answers the question that a run was made for.
type Verdict struct {
	// Recommendation belongs to a comparison of flush policies, and the fields that follow then describe its case.
	Recommendation *Recommendation `json:"recommendation,omitempty"`
	// HighestRate belongs to a search.
	HighestRate *HighestRate `json:"highest_rate,omitempty"`

	Limit    Limit    `json:"limit"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence,omitempty"`
	Remedy   string   `json:"remedy,omitempty"`
	// Caveats say what weakens the whole run's figures.
	Caveats []string `json:"caveats,omitempty"`
}

// Judge returns the verdict on a report that has results. It depends on nothing but what the report's JSON holds.
func (r *Report) Judge() *Verdict {
	v, judged := new(Verdict), r.topResult()
	if len(r.Policies) > 0 {
		v.Recommendation, judged = r.recommend()
	} else if r.Goal.MaxP99 > 0 {
		v.HighestRate = r.highestRate()
	}
	v.explain(r, judged)
	v.Caveats = append(v.Caveats, r.disturbances(v.Limit)...)
	return v
}

// topResult is the case of the highest layer that was pushed hardest.
func (r *Report) topResult() *Result {
	layer := r.Results[len(r.Results)-1].Layer
	var top *Result
	for i := range r.Results {
		x := &r.Results[i]
		if x.Layer == layer && (top == nil || compareLoads(*x, *top) > 0) {
			top = x
		}
	}
	return top
}

// compareLoads orders results by how hard they were pushed. A closed loop offers more than any fixed rate.
func compareLoads(a, b Result) int {
	return cmp.Or(cmp.Compare(a.InFlight, b.InFlight), cmp.Compare(cmp.Or(a.Rate, math.Inf(1)), cmp.Or(b.Rate, math.Inf(1))))
}

// explain judges each run of a result on its own, and states the limit that most of them show.
func (v *Verdict) explain(r *Report, x *Result) {
	runs, votes := r.observations(x), map[Limit]int{}
	slices.SortStableFunc(runs, func(a, b observation) int { return cmp.Compare(a.rate, b.rate) })
	for _, o := range runs {
		votes[o.diagnose().limit]++
	}
	agreeing := slices.DeleteFunc(slices.Clone(runs), func(o observation) bool { return 2*votes[o.diagnose().limit] <= len(runs) })
	if len(agreeing) == 0 {
		v.Limit, v.Summary = Unclear, "No limit can be named, since the runs disagree: "+tally(runs)+"."
		v.Evidence, v.Remedy = runs[len(runs)/2].evidence(), "Measure again with a longer --duration and more --repeats, while nothing else runs."
		return
	}
	typical := agreeing[(len(agreeing)-1)/2]
	d := typical.diagnose()
	v.Limit, v.Summary, v.Evidence, v.Remedy = d.limit, d.summary, typical.evidence(), d.remedy
	switch {
	case len(agreeing) < len(runs):
		v.Caveats = append(v.Caveats, "The runs do not all agree: "+tally(runs)+".")
	case len(runs) == 1:
		v.Caveats = append(v.Caveats, singleRuns)
	}
}

// tally spells how many of the runs show each limit.
func tally(runs []observation) string {
	var limits []Limit
	for _, o := range runs {
		limits = append(limits, o.diagnose().limit)
	}
	return countLimits(limits, len(runs))
}

func countLimits(limits []Limit, runs int) string {
	votes := map[Limit]int{}
	for _, limit := range limits {
		votes[limit]++
	}
	slices.SortFunc(limits, func(a, b Limit) int { return cmp.Or(votes[b]-votes[a], cmp.Compare(a, b)) })
	var parts []string
	for _, limit := range slices.Compact(limits) {
		parts = append(parts, fmt.Sprintf("%s in %d of %d", limitNames[limit], votes[limit], runs))
	}
	return strings.Join(parts, ", ")
}

// disturbances warns of what held up any run from outside, unless the verdict is about that already.
func (r *Report) disturbances(stated Limit) []string {
	var limits []Limit
	var runs int
	for i := range r.Results {
		for _, o := range r.observations(&r.Results[i]) {
			runs++
			if d, found := o.disturbance(); found && d.limit != stated {
				limits = append(limits, d.limit)
			}
		}
	}
	if len(limits) == 0 {
		return nil
	}
	return []string{"Some runs were held up from outside, and show less than the hardware can do: " + countLimits(limits, runs) + "."}
}

// sentences are the verdict as a terminal shows it.
func (v *Verdict) sentences() (lines []string) {
	if v == nil {
		return nil
	}
	lines = []string{"", "Verdict"}
	if c := v.Recommendation; c != nil {
		lines = slices.Concat(lines, []string{c.Summary, "    " + c.Command()}, bullets(c.Reasons))
	}
	if v.HighestRate != nil {
		lines = append(lines, v.HighestRate.Summary)
	}
	lines = slices.Concat(lines, []string{v.Summary}, bullets(v.Evidence))
	if v.Remedy != "" {
		lines = append(lines, v.Remedy)
	}
	return append(lines, v.Caveats...)
}

func bullets(items []string) (lines []string) {
	for _, item := range items {
		lines = append(lines, "  - "+item)
	}
	return lines
}
