package report

import (
	"fmt"
	"strconv"
	"strings"
)

// Conditions are what the host did during one run. They are the evidence of a verdict.
// docs/benchmarks.md defines each.
type Conditions struct {
	Seconds     float64 `json:"seconds"`
	LoadAverage float64 `json:"load_average"`

	// These five are shares of the time of all the CPUs that the benchmark may use. They are all 0 if unknown.
	SubjectCPU   float64 `json:"subject_cpu"`
	GeneratorCPU float64 `json:"generator_cpu"`
	OtherCPU     float64 `json:"other_cpu"`
	StealCPU     float64 `json:"steal_cpu"`
	IdleCPU      float64 `json:"idle_cpu"`
	// These two are the shares of the time that each process's busiest thread ran.
	SubjectThread   float64 `json:"subject_busiest_thread"`
	GeneratorThread float64 `json:"generator_busiest_thread"`
	// WaitingThreads is how many of the benchmark's threads were ready to run and had no CPU, on average.
	WaitingThreads float64 `json:"waiting_threads"`

	// ThrottledPeriods is the share of its periods in which a CPU quota ran out.
	ThrottledPeriods float64 `json:"throttled_periods"`
	// ThrottledCPUs is on how many CPUs a quota held work back, on average.
	ThrottledCPUs float64 `json:"throttled_cpus"`
	// IOLimit is the cgroup's limit of which the largest share was used, as io.max spells it.
	IOLimit     string  `json:"io_limit,omitempty"`
	IOLimitUsed float64 `json:"io_limit_used,omitempty"`

	DiskBusy             float64 `json:"disk_busy"`
	OwnDiskBytesPerSec   float64 `json:"own_disk_bytes_per_sec"`
	OtherDiskBytesPerSec float64 `json:"other_disk_bytes_per_sec"`
}

func (c Conditions) knowsCPUs() bool {
	return c.SubjectCPU+c.GeneratorCPU+c.OtherCPU+c.StealCPU+c.IdleCPU > 0
}

func (c Conditions) ioLimitText() string {
	kind, value, _ := strings.Cut(c.IOLimit, "=")
	limit, _ := strconv.ParseFloat(value, 64) // the recorder wrote a number
	direction := "writes"
	if strings.HasPrefix(kind, "r") {
		direction = "reads"
	}
	if strings.HasSuffix(kind, "bps") {
		return fmt.Sprintf("%s of %s", bandwidth(limit), direction)
	}
	return fmt.Sprintf("%s %s a second", count(limit), direction)
}
