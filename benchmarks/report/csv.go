package report

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/base/escape"
)

var (
	csvSettings = strings.Fields("layer workload backend flush policy compression payload reused_segments size keys batch queues producers inflight rate consumers")
	csvSecond   = strings.Fields("run second msgs_per_sec p50_ms p90_ms p99_ms p999_ms p9999_ms max_ms")
	csvTotals   = strings.Fields(`seconds messages errors unsent lost min_msgs_per_sec max_msgs_per_sec consumed_per_sec read_p50_ms read_p99_ms
		disk_bytes_per_sec written_per_payload_byte syncs_per_sec peak_unsynced_bytes cpu_us_per_msg generator_cpu_us_per_msg peak_memory_bytes volatile topics`)
)

// WriteCSV writes a row for each result, with "all" as its run and its second,
// and then a row for each of its seconds.
func (r *Report) WriteCSV(w io.Writer) error {
	rows := [][]string{slices.Concat(csvSettings, csvSecond, csvTotals)}
	for _, x := range r.Results {
		settings := append(texts(x.Layer, x.Workload, x.Backend, x.Flush, x.Policy, x.Compression, x.Payload, strconv.FormatBool(x.Reused)), numbers(
			float64(x.Size), float64(x.Keys), float64(x.Batch), float64(x.Queues), float64(x.Producers), float64(x.InFlight), x.Rate, float64(x.Consumers))...)
		rows = append(rows, slices.Concat(settings, []string{"all", "all"}, numbers(x.MessagesPerSec), numbers(x.values()...), numbers(
			x.Seconds, float64(x.Messages), float64(x.Errors), float64(x.Unsent), float64(x.Lost), slices.Min(x.RateByRun), slices.Max(x.RateByRun),
			x.ConsumedPerSec, x.ReadLatency.P50, x.ReadLatency.P99, x.DiskBytesPerSec, x.WrittenPerPayloadByte, x.SyncsPerSec,
			float64(x.PeakUnsyncedBytes), x.CPUMicros, x.GeneratorCPUMicros, float64(x.PeakMemoryBytes)), []string{strconv.FormatBool(r.isVolatile()), strconv.Itoa(max(x.Topics, 1))}))
		for _, s := range x.Series {
			rows = append(rows, slices.Concat(settings, numbers(float64(s.Run), float64(s.Second), s.MessagesPerSec), numbers(s.values()...), make([]string, len(csvTotals))))
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// texts puts a quote before whatever a spreadsheet would take for a formula.
func texts(values ...string) (cells []string) {
	for _, v := range values {
		cell := escape.Line(v)
		if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
			cell = "'" + cell
		}
		cells = append(cells, cell)
	}
	return cells
}

func numbers(values ...float64) (cells []string) {
	for _, v := range values {
		cells = append(cells, strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(v, 'f', 4, 64), "0"), "."))
	}
	return cells
}
