package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/benchmarks/loads"
)

// A Comparison is two builds under the same loads, in alternating turns.
type Comparison struct {
	A   Build `json:"a"`
	B   Build `json:"b"`
	TLS bool  `json:"tls"`
	// Seconds is the length of a turn.
	Seconds float64          `json:"seconds"`
	Loads   []LoadComparison `json:"loads"`
}

// A Build is a uringmq program, and the extra flags of its serve command.
type Build struct {
	Program string `json:"program"`
	Flags   string `json:"flags,omitempty"`
}

func (b Build) String() string { return strings.TrimSpace(b.Program + " " + b.Flags) }

// A LoadComparison has an entry for each round in A, B and, where the device is a limit, Device.
type LoadComparison struct {
	loads.Load
	A      []Turn `json:"a"`
	B      []Turn `json:"b"`
	Device Runs   `json:"device_msgs_per_sec,omitempty"`
	// Gains has the keys of a Turn's figures.
	Gains map[string]Gain `json:"gains"`
}

// A Turn is one build's figures in one round. The load's kind says whose rate and latency they are.
type Turn struct {
	MessagesPerSec       float64 `json:"msgs_per_sec"`
	MessagesPerCPUSecond float64 `json:"msgs_per_cpu_sec"`
	Latency
	PeakMemoryBytes    int64    `json:"peak_memory_bytes"`
	GeneratorCPUMicros float64  `json:"generator_cpu_us_per_msg"`
	LatenessP99        float64  `json:"lateness_p99_ms,omitempty"`
	Notes              []string `json:"notes,omitempty"`
}

// NewTurn takes the figures that count for a kind of load.
func NewTurn(kind loads.Kind, r Result) Turn {
	t := Turn{
		MessagesPerSec: r.MessagesPerSec, MessagesPerCPUSecond: 1e6 / r.CPUMicros, Latency: r.Latency,
		PeakMemoryBytes: r.PeakMemoryBytes, GeneratorCPUMicros: r.GeneratorCPUMicros, LatenessP99: r.Lateness.P99, Notes: r.Notes,
	}
	switch kind {
	case loads.Tail:
		t.Latency = r.ReadLatency
	case loads.CatchUp:
		readPerSent := float64(r.Consumed) / float64(r.Messages)
		t.MessagesPerSec = r.ConsumedPerSec
		t.MessagesPerCPUSecond *= readPerSent
		t.GeneratorCPUMicros /= readPerSent
	}
	return t
}

// A Gain is how many times better B was than A, over the rounds. For latency and memory that is A over B.
type Gain struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	// WithinNoise says that the rounds show no difference.
	WithinNoise bool `json:"within_noise"`
}

// A measure is one figure of a Turn.
type measure struct {
	key, title    string
	of            func(Turn) float64
	lowerIsBetter bool
	// overRounds makes the one figure that is shown for a build.
	overRounds func(Runs) float64
}

var measures = []measure{
	{"msgs_per_sec", "msg/s", func(t Turn) float64 { return t.MessagesPerSec }, false, Runs.middle},
	{"msgs_per_cpu_sec", "msg/CPU s", func(t Turn) float64 { return t.MessagesPerCPUSecond }, false, Runs.middle},
	{"p50_ms", "p50 ms", func(t Turn) float64 { return t.P50 }, true, Runs.middle},
	{"p90_ms", "p90 ms", func(t Turn) float64 { return t.P90 }, true, Runs.middle},
	{"p99_ms", "p99 ms", func(t Turn) float64 { return t.P99 }, true, Runs.middle},
	{"max_ms", "worst ms", func(t Turn) float64 { return t.Max }, true, slices.Max[Runs]},
	{"peak_memory_bytes", "peak MiB", func(t Turn) float64 { return float64(t.PeakMemoryBytes) / (1 << 20) }, true, slices.Max[Runs]},
	{"generator_cpu_us_per_msg", "generator µs/msg", func(t Turn) float64 { return t.GeneratorCPUMicros }, true, Runs.middle},
	{"lateness_p99_ms", "generator late, p99 ms", func(t Turn) float64 { return t.LatenessP99 }, true, Runs.middle},
}

func (m measure) runs(turns []Turn) (runs Runs) {
	for _, t := range turns {
		runs = append(runs, m.of(t))
	}
	return runs
}

// over divides round by round, which cancels a host's drift.
func (r Runs) over(other Runs) (ratios Runs) {
	for i := range r {
		ratios = append(ratios, r[i]/other[i])
	}
	return ratios
}

// middle is the median. Unlike Runs.median it need not be one of the runs, and so favours neither of two.
func (r Runs) middle() float64 {
	sorted := slices.Sorted(slices.Values(r))
	return (sorted[(len(r)-1)/2] + sorted[len(r)/2]) / 2
}

// Add takes a load that has had all its rounds, and works out its gains.
func (c *Comparison) Add(l LoadComparison) {
	l.Gains = map[string]Gain{}
	for _, m := range measures {
		a, b := m.runs(l.A), m.runs(l.B)
		if slices.Contains(a, 0) || slices.Contains(b, 0) { // not measured
			continue
		}
		gains := b.over(a)
		if m.lowerIsBetter {
			gains = a.over(b)
		}
		l.Gains[m.key] = Gain{gains.middle(), slices.Min(gains), slices.Max(gains), gains.withinNoise()}
	}
	c.Loads = append(c.Loads, l)
}

func (c *Comparison) writeText(w io.Writer, headline string, warnings []string) error {
	var tables []table
	sentences := []string{fmt.Sprintf("A is %s, and B is %s.", c.A, c.B)}
	if c.TLS {
		sentences = append(sentences, "Both serve TLS.")
	}
	sentences = append(sentences, fmt.Sprintf("Medians of %d × %g s, but the highest for worst and peak. A gain above 1 means that B is better.", len(c.Loads[0].A), c.Seconds))
	for _, l := range c.Loads {
		tables = append(tables, l.table())
		sentences = slices.Concat(sentences, l.notes("A", l.A), l.notes("B", l.B))
	}
	return writeText(w, headline, tables, append(sentences, warnings...))
}

func (l LoadComparison) table() table {
	t := table{Header: []string{"", "A", "B", "gain", "range", ""}, Prose: true, Title: l.Name + map[loads.Kind]string{
		loads.Tail: "; latency from the send to the delivery", loads.Pull: "; latency of a pull", loads.CatchUp: "; the consumers' rate, and the producers' latency",
	}[l.Kind]}
	for _, m := range measures {
		if gain, ok := l.Gains[m.key]; ok {
			remark := ""
			if gain.WithinNoise {
				remark = "within the noise"
			}
			t.add(m.title, figure(m.overRounds(m.runs(l.A))), figure(m.overRounds(m.runs(l.B))),
				fmt.Sprintf("%.2f", gain.Median), fmt.Sprintf("%.2f to %.2f", gain.Min, gain.Max), remark)
		}
	}
	if len(l.Device) > 0 {
		share := func(turns []Turn) string {
			return percent(measures[0].runs(turns).over(l.Device).middle())
		}
		t.add("of the device's "+count(l.Device.middle()), share(l.A), share(l.B), "", count(slices.Min(l.Device))+" to "+count(slices.Max(l.Device)), "")
	}
	return t
}

func (l LoadComparison) notes(side string, turns []Turn) (sentences []string) {
	for round, t := range turns {
		for _, note := range t.Notes {
			sentences = append(sentences, fmt.Sprintf("Note on %s in round %d of %s: %s.", side, round+1, l.Name, note))
		}
	}
	return sentences
}
