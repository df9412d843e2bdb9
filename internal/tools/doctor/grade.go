package doctor

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/storage/host"
)

// A Grade ranks the time of a durable write.
type Grade string

// The grades.
const (
	Excellent Grade = "excellent"
	Good      Grade = "good"
	Fair      Grade = "fair"
	Poor      Grade = "poor"
	// Implausible means too fast to be durable.
	Implausible Grade = "implausible"
)

// The bounds of the grades, in milliseconds.
const (
	// Flash behind a protected cache needs some 10 µs for the trip to the device alone.
	quickestProtectedSync = 0.008
	// A cache that must be flushed has to program a page of flash.
	quickestFlushedSync = 0.04
	// About a round trip in a data centre, so a client hardly notices the sync.
	excellentSync = 0.25
	goodSync      = 1
	fairSync      = 5
)

// SyncGrade grades the median.
func (f *Facts) SyncGrade() Grade {
	quickest := quickestFlushedSync
	if f.WriteCache == host.WriteThrough {
		quickest = quickestProtectedSync
	}
	switch millis := f.SyncP50Millis; {
	case millis < quickest:
		return Implausible
	case millis <= excellentSync:
		return Excellent
	case millis <= goodSync:
		return Good
	case millis <= fairSync:
		return Fair
	default:
		return Poor
	}
}

// SyncIsInDoubt reports whether a low grade may come from waiting for a CPU, which takes a scheduler's tick or more.
func (f *Facts) SyncIsInDoubt() bool {
	const crowded = 0.8
	return f.SyncP50Millis > goodSync && f.CPUBusy >= crowded
}

func (f *Facts) syncFinding() Finding {
	grade := f.SyncGrade()
	result := finding("sync latency", "median %.3f ms, longest %.3f ms: %s", f.SyncP50Millis, f.SyncMaxMillis, grade)
	result.Grade = grade
	lone := humanize.Commaf(math.Round(1000 / f.SyncP50Millis))
	return result.
		unless(grade != Implausible, Warn, "too fast to be real: check that the device, its controller and any hypervisor honour flushes").
		unless(!f.SyncIsInDoubt(), Slow,
			fmt.Sprintf("the CPUs were %.0f%% busy meanwhile, so this may be the wait for one and not the disk: check again when the host is idle", 100*f.CPUBusy)).
		unless(grade == Excellent || grade == Good, Slow,
			fmt.Sprintf("a producer that waits for each acknowledgement gets at most %s msg/s: keep more in flight, or use a disk with power-loss protection", lone))
}
