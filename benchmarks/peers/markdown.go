package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// A column gives a cell for each load, which is empty if nothing was measured.
type column struct {
	title string
	cell  func(load) string
}

func (r *report) markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%d CPUs, Linux %s, %s. Each figure is the median of %d × %g s; ± is half the range.\n",
		r.facts.CPUs, r.facts.Kernel, r.facts.FileSystem, r.Rounds, r.Seconds)
	if slices.ContainsFunc(r.peers, func(p *peer) bool { return p.jvm }) {
		fmt.Fprintf(&out, "Each JVM had %g s of load first.\n", r.JVMWarmup)
	}
	if slices.ContainsFunc(r.peers, func(p *peer) bool { return p.replicated }) {
		out.WriteString("A slave is synchronous, and shares its master's cores and disk. CPU and memory are the master's alone.\n" +
			"RocketMQ's slave confirms a message before it has flushed it, even with SYNC_FLUSH.\n")
	}
	r.writeLoads(&out, "Messages a second", append(r.peerColumns(rateCell), r.limitColumns()...))
	for _, own := range r.peers {
		if own.files != "" {
			r.writeLoads(&out, own.title+": its rate over each peer's, and its share of fio's limit", r.ratioColumns(own))
		}
	}
	r.writeLoads(&out, "Seconds of each run in which a broker's queues and index were catching up. Kafka's and NATS's clocks stop at the last acknowledgement",
		r.peerColumns(medianCell(func(s sample) float64 { return math.Floor(100*s.CatchUp) / 100 })))
	r.writeLoads(&out, "p99 latency, ms. In the e2e loads, latency runs from the send to the delivery", r.peerColumns(medianCell(func(s sample) float64 { return s.P99 })))
	r.writeLoads(&out, "p50 latency, ms", r.peerColumns(medianCell(func(s sample) float64 { return s.P50 })))
	r.writeLoads(&out, "The worst latency of a run, ms", r.peerColumns(medianCell(func(s sample) float64 { return s.Max })))
	r.writeLoads(&out, "Messages per second of the server's CPU", r.peerColumns(medianCell(perCPUSecond)))
	r.writeLoads(&out, "The server's CPU for a message by gRPC, µs", r.grpcCPUColumns())
	r.writeLoads(&out, "The server's peak memory without the page cache, MiB",
		r.peerColumns(medianCell(func(s sample) float64 { return float64(s.PeakMemory) / (1 << 20) })))

	var rows [][]string
	for _, result := range r.Fio {
		megabytes := seriesOf(result.Runs, func(d diskSample) float64 { return d.BytesPerSec / 1e6 })
		operations := seriesOf(result.Runs, func(d diskSample) float64 { return d.IOPS })
		rows = append(rows, []string{result.Pattern, string(result.File), withSpread(megabytes), figure(operations.median())})
	}
	caption := fmt.Sprintf("fio with O_DIRECT. Its limits above allow %d bytes beside each body, or a write for each lone message", recordOverhead)
	writeTable(&out, caption, []string{"Pattern", "File", "MB/s", "A second"}, rows)
	return out.String()
}

func (r *report) peerColumns(cell func([]sample) string) (columns []column) {
	for _, p := range r.peers {
		columns = append(columns, column{p.title, func(l load) string {
			if r.Failed[p.name] == l.Name {
				return "failed"
			}
			return cell(r.runs(p.name, l.Name))
		}})
	}
	return columns
}

// grpcCPUColumns has those of the peers for gRPC, and the first as a share of the second.
func (r *report) grpcCPUColumns() (columns []column) {
	cpu := func(p *peer, l load) float64 {
		return seriesOf(r.runs(p.name, l.Name), func(s sample) float64 { return s.ServerCPU }).median()
	}
	both := slices.DeleteFunc(slices.Clone(r.peers), func(p *peer) bool { return !p.grpc })
	for _, p := range both {
		columns = append(columns, column{p.title, func(l load) string { return figure(cpu(p, l)) }})
	}
	return append(columns, column{"uringmq's share", func(l load) string {
		if len(both) < 2 || r.rate(both[0], l) == 0 || r.rate(both[1], l) == 0 {
			return ""
		}
		return figure(100*cpu(both[0], l)/cpu(both[1], l)) + "%"
	}})
}

func (r *report) limitColumns() (columns []column) {
	for _, state := range []fileState{fresh, written} {
		columns = append(columns, column{"fio's limit, " + string(state) + " file", func(l load) string { return figure(r.limit(l, state)) }})
	}
	return columns
}

func (r *report) ratioColumns(own *peer) (columns []column) {
	ratio := func(l load, other, scale float64, unit string) string {
		if mine := r.rate(own, l); mine > 0 && other > 0 {
			return figure(scale*mine/other) + unit
		}
		return ""
	}
	for _, p := range r.peers {
		if p.files == "" {
			columns = append(columns, column{p.title, func(l load) string { return ratio(l, r.rate(p, l), 1, "×") }})
		}
	}
	return append(columns, column{"fio", func(l load) string {
		state := own.files
		if limitOf(l) != nil && !slices.Contains(limitOf(l).states, state) {
			state = written
		}
		return ratio(l, r.limit(l, state), 100, "%")
	}})
}

// rate is 0 for a peer that did not finish the load.
func (r *report) rate(p *peer, l load) float64 {
	if r.Failed[p.name] == l.Name {
		return 0
	}
	return seriesOf(r.runs(p.name, l.Name), messagesPerSecond).median()
}

func (r *report) limit(l load, state fileState) float64 {
	if limitOf(l) == nil {
		return 0
	}
	return seriesOf(r.fioRuns(limitOf(l), state), func(d diskSample) float64 { return d.limit(l) }).median()
}

func messagesPerSecond(s sample) float64 { return s.Rate }

func perCPUSecond(s sample) float64 {
	if s.ServerCPU <= 0 {
		return 0
	}
	return 1e6 / s.ServerCPU
}

func rateCell(runs []sample) string {
	cell := withSpread(seriesOf(runs, messagesPerSecond))
	var refused int64
	for _, run := range runs {
		refused += run.Errors
	}
	if refused > 0 {
		cell += fmt.Sprintf(" (%s errors)", humanize.Comma(refused))
	}
	return cell
}

func medianCell(of func(sample) float64) func([]sample) string {
	return func(runs []sample) string { return figure(seriesOf(runs, of).median()) }
}

func withSpread(s series) string {
	if len(s) < 2 {
		return figure(s.median())
	}
	return fmt.Sprintf("%s ±%.0f%%", figure(s.median()), 100*s.spread())
}

// figure rounds to three digits. Zero, which stands for not measured, is empty.
func figure(x float64) string {
	if x == 0 {
		return ""
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64) // a number that was just formatted
	return humanize.Commaf(rounded)
}

// writeLoads writes a table with a row for each load, without the rows and columns that are empty.
func (r *report) writeLoads(out *strings.Builder, caption string, columns []column) {
	columns = slices.DeleteFunc(columns, func(c column) bool {
		return !slices.ContainsFunc(r.Loads, func(l load) bool { return c.cell(l) != "" })
	})
	header := []string{"Load"}
	for _, c := range columns {
		header = append(header, c.title)
	}
	var rows [][]string
	for _, l := range r.Loads {
		row := []string{"`" + l.Name + "`"}
		for _, c := range columns {
			row = append(row, c.cell(l))
		}
		if strings.Join(row[1:], "") != "" {
			rows = append(rows, row)
		}
	}
	writeTable(out, caption, header, rows)
}

func writeTable(out *strings.Builder, caption string, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n%s:\n\n| %s |\n|%s\n", caption, strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, row := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
	}
}
