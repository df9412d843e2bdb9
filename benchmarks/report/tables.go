package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/internal/tools/doctor"
)

// A table is shown both as text and in the page.
type table struct {
	Title  string
	Header []string
	Rows   [][]string
	// Prose says that the last column is words, not figures.
	Prose bool
}

func (t *table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

func figures(values ...float64) (cells []string) {
	for _, v := range values {
		cells = append(cells, figure(v))
	}
	return cells
}

func (r *Report) tables() []table {
	if len(r.Policies) > 0 {
		return []table{r.policyTable(), r.sweepTable()}
	}
	names, common := labels(r.Results, layerWord)
	speed := table{Title: common + "; latency in ms", Header: append([]string{"", "msg/s", "spread", "disk MB/s", "of device"}, latencyNames...)}
	cost := table{Header: []string{"", "CPU µs/msg", "generator µs/msg", "memory MiB", "written/payload", "syncs/s", "msgs/sync", "errors"}}
	reads := table{Title: "Consumers; latency of a pull, in ms", Header: append([]string{"", "consumers", "msg/s"}, latencyNames...)}
	for i, x := range r.Results {
		share := "-"
		if x.DeviceShare > 0 {
			share = percent(x.DeviceShare)
		}
		speed.add(append([]string{names[i], count(x.MessagesPerSec), x.RateByRun.spread(), figure(x.DiskBytesPerSec / 1e6), share}, figures(x.values()...)...)...)
		cost.add(slices.Concat([]string{names[i]},
			figures(x.CPUMicros, x.GeneratorCPUMicros, float64(x.PeakMemoryBytes)/(1<<20), x.WrittenPerPayloadByte, x.SyncsPerSec, x.MessagesPerSync),
			[]string{count(x.Errors)})...)
		if x.ReadLatency != (Latency{}) {
			reads.add(append([]string{names[i], count(x.Consumers), count(x.ConsumedPerSec)}, figures(x.ReadLatency.values()...)...)...)
		}
		if x.Workload == "tail" || x.Workload == "fanout" {
			reads.Title = "Consumers; latency from the send to the read, in ms"
		}
	}
	return withRows(speed, reads, cost)
}

func withRows(tables ...table) []table {
	return slices.DeleteFunc(tables, func(t table) bool { return len(t.Rows) == 0 })
}

// base is the settings from which a sweep's other results depart: its first, at its highest load.
func (r *Report) base() Settings {
	base := r.Results[0].Settings
	base.InFlight = slices.Max(r.loads())
	return base
}

func (r *Report) loads() (inFlight []int) {
	for _, x := range r.Results {
		inFlight = append(inFlight, x.InFlight)
	}
	slices.Sort(inFlight)
	return slices.Compact(inFlight)
}

// find returns a sweep's result for a policy at the base settings as changed, or nil.
func (r *Report) find(policy string, change func(*Settings)) *Result {
	want := r.base()
	want.Policy = policy
	if change != nil {
		change(&want)
	}
	if i := slices.IndexFunc(r.Results, func(x Result) bool { return slices.Equal(x.words(), want.words()) }); i >= 0 {
		return &r.Results[i]
	}
	return nil
}

func (r *Report) policyTable() table {
	words := r.base().words()
	words[policyWord] = ""
	t := table{
		Title: join(words), Prose: true,
		Header: []string{"", "msg/s", "spread", "p50 ms", "p99 ms", "peak unsynced", "kill -9 lost", "power cut lost", "acknowledges"},
	}
	for _, p := range r.Policies {
		if x := r.find(p.Name, nil); x != nil {
			t.add(p.Name, count(x.MessagesPerSec), x.RateByRun.spread(), figure(x.P50), figure(x.P99), size(p.PeakUnsyncedBytes), p.Kill.String(), p.PowerCut.String(), p.Contract)
		}
	}
	return t
}

func (l Loss) String() string { return l.lost() + " of " + count(l.Acknowledged) }

func (l Loss) lost() string {
	if l.Early && l.Lost > 0 {
		return "at least " + count(l.Lost)
	}
	return count(l.Lost)
}

func (r *Report) sweepTable() table {
	t := table{Title: "Every case; p99 in ms, and for tail from the send to the read", Header: []string{""}}
	loads, base := r.loads(), r.base()
	for _, load := range loads {
		t.Header = append(t.Header, count(load)+" in flight", "spread", "p99")
	}
	for _, x := range r.Results {
		base.InFlight = x.InFlight
		name := x.beside(base, policyWord)
		row := slices.IndexFunc(t.Rows, func(row []string) bool { return row[0] == name })
		if row < 0 {
			row = len(t.Rows)
			t.add(append([]string{name}, make([]string, 3*len(loads))...)...)
		}
		copy(t.Rows[row][1+3*slices.Index(loads, x.InFlight):], []string{count(x.MessagesPerSec), x.RateByRun.spread(), figure(cmp.Or(x.ReadLatency.P99, x.P99))})
	}
	return t
}

func (r *Report) headline() string {
	if r.Target != "" {
		return fmt.Sprintf("%s, loaded from Linux %s with %d CPUs", r.Target, r.Host.Kernel, r.Host.CPUs)
	}
	return fmt.Sprintf("%s on %s (%s), Linux %s, %d CPUs", r.Host.FileSystem, r.Host.Device, r.Host.Dir, r.Host.Kernel, r.Host.CPUs)
}

// remarks are the sentences that follow the tables.
func (r *Report) remarks() []string {
	var remarks []string
	var checked, lost int64
	names, _ := labels(r.Results, layerWord)
	for i, x := range r.Results {
		checked, lost = checked+x.Checked, lost+x.Lost
		for _, note := range x.Notes {
			remarks = append(remarks, fmt.Sprintf("Note on %s: %s.", names[i], note))
		}
	}
	if checked > 0 {
		remarks = append(remarks, fmt.Sprintf("Read back %s messages: %s lost.", count(checked), count(lost)))
	}
	return append(remarks, r.warnings()...)
}

func (r *Report) warnings() (remarks []string) {
	for _, f := range r.Host.Findings() {
		if r.Target == "" && (f.Verdict == doctor.Warn || f.Verdict == doctor.Fail) {
			remarks = append(remarks, fmt.Sprintf("Warning about the %s (%s): %s.", f.Check, f.Value, f.Remedy))
		}
	}
	return remarks
}
