package benchmarks

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/host"
)

// A Report is the outcome of a run. Its JSON form is part of the command's interface.
type Report struct {
	Host    host.Facts `json:"host"`
	Results []Result   `json:"results"`
}

// A Result is the figures of one layer.
type Result struct {
	Layer    Layer  `json:"layer"`
	Backend  string `json:"backend"`
	Flush    string `json:"flush"`
	Size     int    `json:"size"`
	InFlight int    `json:"inflight"`

	Seconds  float64 `json:"seconds"`
	Messages int64   `json:"messages"`
	// Lost counts the acknowledged messages that did not read back whole.
	Lost               int64   `json:"lost"`
	MessagesPerSec     float64 `json:"msgs_per_sec"`
	PayloadBytesPerSec float64 `json:"payload_bytes_per_sec"`
	// DiskBytesPerSec counts the writes to the log, with their headers and padding.
	DiskBytesPerSec float64 `json:"disk_bytes_per_sec"`
	P50Millis       float64 `json:"p50_ms"`
	P99Millis       float64 `json:"p99_ms"`
	P999Millis      float64 `json:"p999_ms"`
	MessagesPerSync float64 `json:"msgs_per_sync"`
	// DeviceShare is DiskBytesPerSec over the device layer's, if that was measured.
	DeviceShare float64 `json:"device_share,omitempty"`
	// PeakMemoryBytes is the broker's, without the page cache.
	PeakMemoryBytes int64 `json:"peak_memory_bytes,omitempty"`
}

// A histogram holds latencies to three digits.
type histogram struct{ *hdrhistogram.Histogram }

const maxLatency = time.Hour

func newHistogram() histogram { return histogram{hdrhistogram.New(1, int64(maxLatency), 3)} }

func (h histogram) record(latency time.Duration) {
	_ = h.RecordValue(int64(min(max(latency, 1), maxLatency))) // fails only outside these bounds
}

func (h histogram) millis(percentile float64) float64 {
	return float64(h.ValueAtPercentile(percentile)) / float64(time.Millisecond)
}

// A measurement is what a layer counted.
type measurement struct {
	backend                                      string
	elapsed                                      time.Duration
	messages, lost, syncs, diskBytes, peakMemory int64
	latency                                      histogram
}

func (t *trial) result(m measurement) Result {
	seconds, messages := m.elapsed.Seconds(), float64(m.messages)
	return Result{
		Layer: t.layer, Backend: m.backend, Flush: string(t.Flush), Size: t.Size, InFlight: t.InFlight,
		Seconds: seconds, Messages: m.messages, Lost: m.lost,
		MessagesPerSec: messages / seconds, PayloadBytesPerSec: messages * float64(t.Size) / seconds,
		DiskBytesPerSec: float64(m.diskBytes) / seconds,
		P50Millis:       m.latency.millis(50), P99Millis: m.latency.millis(99), P999Millis: m.latency.millis(99.9),
		MessagesPerSync: messages / float64(max(m.syncs, 1)), PeakMemoryBytes: m.peakMemory,
	}
}

func (r *Report) add(result Result) {
	r.Results = append(r.Results, result)
	if device := r.Results[0]; device.Layer == Device {
		r.Results[len(r.Results)-1].DeviceShare = result.DiskBytesPerSec / device.DiskBytesPerSec
	}
}

// WriteTable writes a report that has results, for people to read.
func (r *Report) WriteTable(w io.Writer) error {
	var text strings.Builder
	first := r.Results[0]
	fmt.Fprintf(&text, "%s on %s (%s), Linux %s, %d CPUs\n", r.Host.FileSystem, r.Host.Device, r.Host.Dir, r.Host.Kernel, r.Host.CPUs)
	fmt.Fprintf(&text, "backend %s, flush %s, %s messages, %d in flight\n\n", first.Backend, first.Flush, humanize.IBytes(uint64(first.Size)), first.InFlight)

	rows := []string{"layer\tmsg/s\tdisk MB/s\tp50 ms\tp99 ms\tp99.9 ms\tmsgs/sync\tof device\t"}
	var messages, lost, memory int64
	for _, result := range r.Results {
		share := "-"
		if result.DeviceShare > 0 {
			share = fmt.Sprintf("%.0f%%", 100*result.DeviceShare)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%.1f\t%.2f\t%.2f\t%.2f\t%s\t%s\t", result.Layer,
			humanize.Comma(int64(result.MessagesPerSec)), result.DiskBytesPerSec/1e6, result.P50Millis, result.P99Millis, result.P999Millis,
			humanize.Comma(int64(result.MessagesPerSync+0.5)), share))
		messages, lost, memory = messages+result.Messages, lost+result.Lost, max(memory, result.PeakMemoryBytes)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = io.WriteString(table, strings.Join(rows, "\n")+"\n") // a strings.Builder never fails
	_ = table.Flush()

	fmt.Fprintf(&text, "\nRead back %s messages: %d lost.\n", humanize.Comma(messages), lost)
	if memory > 0 {
		fmt.Fprintf(&text, "The broker's memory peaked at %s, besides the page cache.\n", humanize.IBytes(uint64(memory)))
	}
	for _, f := range r.Host.Findings() {
		if f.Verdict == host.Warn || f.Verdict == host.Fail {
			fmt.Fprintf(&text, "Warning about the %s (%s): %s.\n", f.Check, f.Value, f.Remedy)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
