package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/tools/doctor"
)

// The names of layers that the verdict treats apart.
const (
	deviceLayer = "device"
	targetLayer = "target"
)

// An observation is one run of a result, with all that bears on it.
type observation struct {
	Conditions
	rate   float64
	result *Result
	// device is the device layer's result under the same load, or nil.
	device *Result
	host   *doctor.Facts
}

func (r *Report) observations(x *Result) (runs []observation) {
	o := observation{result: x, host: &r.Host}
	if i := slices.IndexFunc(r.Results, func(d Result) bool { return d.Layer == deviceLayer && d.InFlight == x.InFlight }); i >= 0 {
		o.device = &r.Results[i]
	}
	for i, rate := range x.RateByRun {
		o.rate, o.Conditions = rate, Conditions{}
		if i < len(x.ConditionsByRun) {
			o.Conditions = x.ConditionsByRun[i]
		}
		runs = append(runs, o)
	}
	return runs
}

// subject names what was measured.
func (o observation) subject() string {
	if o.result.Layer == deviceLayer {
		return "device layer"
	}
	return o.result.Layer
}

// seesSubject is false for a target whose process is unknown. If that is on this host, it counts among the others.
func (o observation) seesSubject() bool { return o.result.Layer != targetLayer || o.SubjectCPU > 0 }

// scaled turns a rate of the result's median run into this run's.
func (o observation) scaled(perSecond float64) float64 {
	return perSecond * o.rate / o.result.MessagesPerSec
}

// hasSmallWrites reports whether a write is too small for bandwidth to matter.
func (o observation) hasSmallWrites() bool {
	const small = 64 << 10
	x := o.result
	if flush.Mode(x.Flush).Durable() {
		return x.SyncsPerSec > 0 && x.DiskBytesPerSec/x.SyncsPerSec <= small
	}
	return x.DiskBytesPerSec > 0 && x.InFlight*x.Size <= small
}

// comparesWithDevice is false where the store writes through the page cache, which the device layer does not.
func (o observation) comparesWithDevice() bool {
	return o.device != nil && (flush.Mode(o.result.Flush).Durable() || !o.hasSmallWrites() || o.result == o.device)
}

// deviceShare is the part of the time that the device needs for this run's writes.
func (o observation) deviceShare() float64 {
	if o.comparesWithDevice() {
		return o.scaled(o.result.DiskBytesPerSec) / o.device.DiskBytesPerSec
	}
	return o.DiskBusy
}

func (o observation) evidence() []string {
	lines := []string{o.rateEvidence(), o.deviceEvidence(), o.cpuEvidence(), o.diskEvidence(), o.cgroupEvidence()}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

func (o observation) rateEvidence() string {
	x := o.result
	line := fmt.Sprintf("Rate: %s msg/s", count(x.MessagesPerSec))
	if len(x.RateByRun) > 1 {
		line += fmt.Sprintf(" (%s to %s in %d runs)", count(slices.Min(x.RateByRun)), count(slices.Max(x.RateByRun)), len(x.RateByRun))
	}
	if x.Rate > 0 {
		return fmt.Sprintf("%s of the %s offered, with a p99 of %s ms; that of the generator's lateness was %s ms.", line, count(x.Rate), figure(x.P99), figure(x.Lateness.P99))
	}
	return fmt.Sprintf("%s with %s in flight, and a p99 of %s ms.", line, count(x.InFlight), figure(x.P99))
}

func (o observation) deviceEvidence() string {
	if o.result.Layer == targetLayer {
		return ""
	}
	grade := string(o.host.SyncGrade())
	if o.host.SyncIsInDoubt() {
		grade = "with the wait for a CPU"
	}
	probe := fmt.Sprintf("a durable 4 KiB write takes %s ms (%s).", figure(o.host.SyncP50Millis), grade)
	if !o.comparesWithDevice() {
		return "Device: " + probe
	}
	alone := fmt.Sprintf("Device: alone it wrote %s, at %s ms a write", bandwidth(o.device.DiskBytesPerSec), figure(o.device.P50))
	if o.result != o.device {
		alone += fmt.Sprintf(", and the %s wrote %s", o.subject(), bandwidth(o.result.DiskBytesPerSec))
	}
	return alone + "; " + probe
}

func (o observation) cpuEvidence() string {
	if !o.knowsCPUs() {
		return ""
	}
	var parts []string
	if o.seesSubject() {
		parts = append(parts, o.result.Layer+" "+percent(o.SubjectCPU))
	}
	if o.GeneratorCPU > 0 {
		parts = append(parts, "generator "+percent(o.GeneratorCPU))
	}
	return fmt.Sprintf("CPUs (%d): %s, other processes and kernel threads %s, steal %s, idle %s; the load average was %.1f.",
		o.host.CPUs, strings.Join(parts, ", "), percent(o.OtherCPU), percent(o.StealCPU), percent(o.IdleCPU), o.LoadAverage)
}

func (o observation) diskEvidence() string {
	if o.DiskBusy == 0 {
		return ""
	}
	return fmt.Sprintf("Disk: busy %s of the time, with %s from the benchmark and %s from the file system and others.",
		percent(o.DiskBusy), bandwidth(o.OwnDiskBytesPerSec), bandwidth(o.OtherDiskBytesPerSec))
}

func (o observation) cgroupEvidence() string {
	var parts []string
	switch {
	case o.host.CPULimit > 0:
		parts = append(parts, fmt.Sprintf("its quota of %.3g CPUs ran out in %s of the periods", o.host.CPULimit, percent(o.ThrottledPeriods)))
	case o.ThrottledCPUs > 0:
		parts = append(parts, fmt.Sprintf("the quota of a parent that is out of sight held work back on %.2f CPUs", o.ThrottledCPUs))
	}
	if o.IOLimit != "" {
		parts = append(parts, fmt.Sprintf("%s of its limit of %s was used", percent(o.IOLimitUsed), o.ioLimitText()))
	}
	if len(parts) == 0 {
		return "Cgroup: no throttling."
	}
	return "Cgroup: " + strings.Join(parts, "; ") + "."
}
