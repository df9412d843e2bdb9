// Package report holds what a benchmark found, and writes it as text, CSV and
// HTML. It serves `uringmq bench`. Only the JSON form of its types is an interface.
package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/tools/doctor"
)

// A Report is the outcome of one command.
type Report struct {
	// Build names the version of uringmq that ran.
	Build string    `json:"build"`
	Time  time.Time `json:"time"`
	// Host is where the command ran. With a Target, the broker's disk may be another.
	Host   doctor.Facts `json:"host"`
	Target string       `json:"target,omitempty"`
	Goal   Goal         `json:"goal,omitzero"`
	// Verdict is left out of a comparison of builds, and after an error.
	Verdict *Verdict `json:"verdict,omitempty"`
	Results []Result `json:"results,omitempty"`
	// Policies and Conclusions belong to a comparison of flush policies.
	Policies    []Policy `json:"policies,omitempty"`
	Conclusions []string `json:"conclusions,omitempty"`
	// Comparison takes the place of Results in a comparison of builds.
	Comparison *Comparison `json:"comparison,omitempty"`
}

// IsEmpty reports whether nothing was measured.
func (r *Report) IsEmpty() bool {
	return len(r.Results) == 0 && (r.Comparison == nil || len(r.Comparison.Loads) == 0)
}

// Settings say what was measured.
type Settings struct {
	Layer    string `json:"layer"`
	Workload string `json:"workload"`
	Backend  string `json:"backend,omitempty"`
	Flush    string `json:"flush,omitempty"`
	// Policy is Flush with its interval or its wait.
	Policy string `json:"policy,omitempty"`
	// Compression is left out if it is off.
	Compression string `json:"compression,omitempty"`
	// Reused says that the log's segments had been written before.
	Reused    bool    `json:"reused_segments"`
	Payload   string  `json:"payload"`
	Size      int     `json:"size"`
	Keys      int     `json:"keys"`
	Batch     int     `json:"batch"`
	Queues    int     `json:"queues"`
	Producers int     `json:"producers"`
	InFlight  int     `json:"inflight"`
	Rate      float64 `json:"rate,omitempty"`
	Consumers int     `json:"consumers"`
	// Topics is left out if it is 1. Queues counts those of each.
	Topics int `json:"topics,omitempty"`
}

// Latency is a distribution, in milliseconds.
type Latency struct {
	P50   float64 `json:"p50_ms"`
	P90   float64 `json:"p90_ms"`
	P99   float64 `json:"p99_ms"`
	P999  float64 `json:"p999_ms"`
	P9999 float64 `json:"p9999_ms"`
	Max   float64 `json:"max_ms"`
}

var latencyNames = []string{"p50", "p90", "p99", "p99.9", "p99.99", "max"}

func (l Latency) values() []float64 { return []float64{l.P50, l.P90, l.P99, l.P999, l.P9999, l.Max} }

// Millis is a time in the unit of reports.
func Millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// A Second is one point of a time series. A run's last one may be shorter or a little longer.
type Second struct {
	Run            int     `json:"run"`
	Second         int     `json:"second"`
	MessagesPerSec float64 `json:"msgs_per_sec"`
	Latency
}

// A Result is the figures of one run, or those of the median run among several.
// docs/benchmarks.md defines each.
type Result struct {
	Settings
	Seconds        float64 `json:"seconds"`
	CatchUpSeconds float64 `json:"catch_up_seconds"`
	Messages       int64   `json:"messages"`
	// These four are totals over all runs.
	Errors  int64 `json:"errors"`
	Unsent  int64 `json:"unsent"`
	Checked int64 `json:"checked"`
	Lost    int64 `json:"lost"`

	MessagesPerSec     float64 `json:"msgs_per_sec"`
	PayloadBytesPerSec float64 `json:"payload_bytes_per_sec"`
	Latency
	Consumed       int64   `json:"consumed,omitempty"`
	ConsumedPerSec float64 `json:"consumed_per_sec,omitempty"`
	ReadLatency    Latency `json:"read_latency,omitzero"`
	Lateness       Latency `json:"lateness,omitzero"`

	DiskBytesPerSec       float64 `json:"disk_bytes_per_sec,omitempty"`
	DeviceShare           float64 `json:"device_share,omitempty"`
	WrittenPerPayloadByte float64 `json:"written_per_payload_byte,omitempty"`
	SyncsPerSec           float64 `json:"syncs_per_sec,omitempty"`
	MessagesPerSync       float64 `json:"msgs_per_sync,omitempty"`
	PeakUnsyncedBytes     int64   `json:"peak_unsynced_bytes,omitempty"`
	PeakUnsyncedMessages  int64   `json:"peak_unsynced_msgs,omitempty"`
	CPUMicros             float64 `json:"cpu_us_per_msg,omitempty"`
	GeneratorCPUMicros    float64 `json:"generator_cpu_us_per_msg,omitempty"`
	PeakMemoryBytes       int64   `json:"peak_memory_bytes,omitempty"`

	RateByRun       Runs         `json:"msgs_per_sec_by_run"`
	P99ByRun        Runs         `json:"p99_ms_by_run"`
	ConditionsByRun []Conditions `json:"conditions_by_run,omitempty"`
	Series          []Second     `json:"series"`
	// Notes are what a reader must know before trusting the figures.
	Notes []string `json:"notes,omitempty"`
}

// Median merges runs of the same settings into the one whose rate is in the middle, or just below it.
// At a fixed rate they all have that, so it goes by p99.
func Median(runs []Result) Result {
	worstFirst := slices.SortedFunc(slices.Values(runs), func(a, b Result) int {
		if a.Rate > 0 {
			return cmp.Compare(b.P99, a.P99)
		}
		return cmp.Compare(a.MessagesPerSec, b.MessagesPerSec)
	})
	m := worstFirst[(len(runs)-1)/2]
	m.Errors, m.Unsent, m.Checked, m.Lost, m.Series, m.Notes, m.ConditionsByRun = 0, 0, 0, 0, nil, nil, nil
	for number, run := range runs {
		m.Errors, m.Unsent, m.Checked, m.Lost = m.Errors+run.Errors, m.Unsent+run.Unsent, m.Checked+run.Checked, m.Lost+run.Lost
		m.PeakUnsyncedBytes, m.PeakMemoryBytes = max(m.PeakUnsyncedBytes, run.PeakUnsyncedBytes), max(m.PeakMemoryBytes, run.PeakMemoryBytes)
		m.RateByRun, m.P99ByRun = append(m.RateByRun, run.MessagesPerSec), append(m.P99ByRun, run.P99)
		m.PeakUnsyncedMessages, m.ConditionsByRun = max(m.PeakUnsyncedMessages, run.PeakUnsyncedMessages), append(m.ConditionsByRun, run.ConditionsByRun...)
		for _, second := range run.Series {
			second.Run = number
			m.Series = append(m.Series, second)
		}
		if m.Notes == nil {
			m.Notes = run.Notes
		}
	}
	return m
}

// A Policy is one way to flush, with what it promises and what it lost.
type Policy struct {
	Name       string `json:"policy"`
	Contract   string `json:"contract"`
	ServeFlags string `json:"serve_flags"`
	// IntervalMillis is left out for a durable policy.
	IntervalMillis float64 `json:"flush_interval_ms,omitempty"`
	// PeakUnsyncedBytes is the most that was acknowledged and not durable, in any of its runs.
	PeakUnsyncedBytes int64 `json:"peak_unsynced_bytes"`
	Kill              Loss  `json:"kill"`
	PowerCut          Loss  `json:"power_cut"`
}

// A Loss is what one crash did.
type Loss struct {
	Acknowledged int64 `json:"acknowledged"`
	Lost         int64 `json:"lost"`
	// Early says that the crash came before its worst moment, for lack of room.
	Early bool `json:"early,omitempty"`
}
