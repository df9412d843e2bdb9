package benchmarks

import (
	"fmt"
	"time"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/report"
)

// usage is what a subject has used so far. What cannot be known of it is 0.
type usage struct {
	backend string
	// logBytes is by the store's own count, and written by the kernel's, which includes queues and index.
	syncs, logBytes, written int64
	peakUnsynced             int64
	cpu, generatorCPU        time.Duration
}

func (u usage) minus(before usage) usage {
	u.syncs, u.logBytes, u.written = u.syncs-before.syncs, u.logBytes-before.logBytes, u.written-before.written
	u.cpu, u.generatorCPU = u.cpu-before.cpu, u.generatorCPU-before.generatorCPU
	return u
}

func newResult(settings report.Settings, t load.Summary, used usage) report.Result {
	seconds, messages := t.Elapsed.Seconds(), float64(t.Messages)
	microsEach := func(d time.Duration) float64 { return 1e6 * d.Seconds() / messages }
	r := report.Result{
		Settings: settings, Seconds: seconds, CatchUpSeconds: t.CatchUp.Seconds(), Messages: t.Messages, Errors: t.Errors, Unsent: t.Unsent,
		MessagesPerSec: t.PerSecond(), PayloadBytesPerSec: float64(t.Bytes) / seconds, Latency: t.Latency, Lateness: t.Lateness, Series: t.Series,
		DiskBytesPerSec: float64(used.logBytes) / seconds, WrittenPerPayloadByte: float64(max(used.written, used.logBytes)) / float64(t.Bytes),
		SyncsPerSec: float64(used.syncs) / seconds, PeakUnsyncedBytes: used.peakUnsynced,
		CPUMicros: microsEach(used.cpu), GeneratorCPUMicros: microsEach(used.generatorCPU),
	}
	if used.syncs > 0 {
		r.MessagesPerSync = messages / float64(used.syncs)
	}
	if t.Errors > 0 {
		r.Notes = append(r.Notes, fmt.Sprint("some sends were rejected, the first with: ", t.FirstError))
	}
	if t.Unsent > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("it fell behind the rate; %d messages were never sent, and count with the time that they had waited", t.Unsent))
	}
	return r
}
