package report

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/uringmq/uringmq/internal/base/escape"
)

// WriteDiff holds each result of b against the one of a that has the same settings.
func WriteDiff(w io.Writer, a, b *Report) error {
	var pairs, partners []Result
	for _, x := range a.Results {
		if i := slices.IndexFunc(b.Results, func(y Result) bool { return a.comparable(x) == b.comparable(y) }); i >= 0 {
			pairs, partners = append(pairs, x), append(partners, b.Results[i])
		}
	}
	if len(pairs) == 0 {
		return errors.New("the two files have no result with the same settings: A has " +
			escape.Line(join(a.Results[0].words())+", and B has "+join(b.Results[0].words())))
	}
	names, common := labels(pairs, layerWord)
	t := table{Title: common, Header: []string{"", "A msg/s", "B msg/s", "B over A", "A p99 ms", "B p99 ms", "B over A"}}
	reads := table{Title: "Consumers", Header: t.Header}
	var sentences []string
	for i, x := range pairs {
		y := partners[i]
		t.add(compare(names[i], x.RateByRun, y.RateByRun, x.P99ByRun, y.P99ByRun)...)
		if x.ReadLatency.P99 > 0 && y.ReadLatency.P99 > 0 {
			reads.add(compare(names[i], Runs{x.ConsumedPerSec}.asNoisyAs(x.RateByRun), Runs{y.ConsumedPerSec}.asNoisyAs(y.RateByRun),
				Runs{x.ReadLatency.P99}.asNoisyAs(x.P99ByRun), Runs{y.ReadLatency.P99}.asNoisyAs(y.P99ByRun))...)
		}
		sentences = slices.Concat(sentences, x.troubles("A", names[i]), y.troubles("B", names[i]))
		if min(len(x.RateByRun), len(y.RateByRun)) == 1 && !slices.Contains(sentences, singleRuns) {
			sentences = append(sentences, singleRuns)
		}
	}
	losses := table{Header: []string{"", "A kill -9 lost", "B kill -9 lost", "A power cut lost", "B power cut lost"}}
	for _, p := range a.Policies {
		if i := slices.IndexFunc(b.Policies, func(q Policy) bool { return q.Name == p.Name }); i >= 0 {
			losses.add(p.Name, p.Kill.String(), b.Policies[i].Kill.String(), p.PowerCut.String(), b.Policies[i].PowerCut.String())
		}
	}
	if left := len(a.Results) + len(b.Results) - 2*len(pairs); left > 0 {
		sentences = append(sentences, fmt.Sprintf("Left out, for want of a partner with the same settings: %s.", english.Plural(left, "result", "")))
	}
	sentences = slices.Concat(sentences, a.volatileWarning("A"), b.volatileWarning("B"), []string{tieRule})
	return writeText(w, "A is the first file, and B the second.", withRows(differences(a, b), t, reads, losses), sentences)
}

func compare(name string, rateA, rateB, p99A, p99B Runs) []string {
	return []string{name, count(rateA.median()), count(rateB.median()), rateB.against(rateA), figure(p99A.median()), figure(p99B.median()), p99B.against(p99A)}
}

func (x Result) troubles(file, name string) (sentences []string) {
	if x.Errors > 0 || x.Lost > 0 {
		sentences = append(sentences, fmt.Sprintf("In %s, %s had %s errors and %s lost.", file, name, count(x.Errors), count(x.Lost)))
	}
	for _, note := range x.Notes {
		sentences = append(sentences, fmt.Sprintf("Note in %s on %s: %s.", file, name, note))
	}
	return sentences
}

// comparable leaves out a backend that the host chose, so that two hosts need not choose alike.
func (r *Report) comparable(x Result) Settings {
	if !slices.ContainsFunc(r.Results, func(y Result) bool { return y.Backend != x.Backend }) {
		x.Backend = ""
	}
	return x.Settings
}

func differences(a, b *Report) table {
	t := table{Header: []string{"", "A", "B"}}
	add := func(name, inA, inB string) {
		if inA != inB {
			t.add(name, inA, inB)
		}
	}
	t.add("build", a.Build, b.Build)
	add("target", a.Target, b.Target)
	add("backend", a.Results[0].Backend, b.Results[0].Backend)
	add("CPUs", count(a.Host.CPUs), count(b.Host.CPUs))
	inB := map[string]string{}
	for _, f := range b.Host.Findings() {
		inB[f.Check] = f.Value
	}
	for _, f := range a.Host.Findings() {
		add(f.Check, f.Value, inB[f.Check])
	}
	return t
}
