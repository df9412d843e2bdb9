package report

import (
	"fmt"

	"github.com/uringmq/uringmq/flush"
)

// A Limit is what kept a rate from being higher.
type Limit string

// The limits.
const (
	DeviceBandwidth Limit = "device_bandwidth"
	SyncLatency     Limit = "sync_latency"
	IOLimit         Limit = "io_limit"
	CPU             Limit = "cpu"
	CPUQuota        Limit = "cpu_quota"
	Generator       Limit = "generator"
	OtherProcesses  Limit = "other_processes"
	Steal           Limit = "steal"
	InFlight        Limit = "inflight"
	OfferedRate     Limit = "offered_rate"
	Target          Limit = "target"
	Unclear         Limit = "unclear"
)

var limitNames = map[Limit]string{
	DeviceBandwidth: "the device's bandwidth", SyncLatency: "the device's sync latency", IOLimit: "a cgroup's I/O limit",
	CPU: "the CPU", CPUQuota: "a cgroup's CPU quota", Generator: "the load generator", OtherProcesses: "other processes",
	Steal: "the hypervisor", InFlight: "the number of messages in flight", OfferedRate: "the offered rate", Target: "the target", Unclear: "nothing clear",
}

// The thresholds of a diagnosis. Most are shares of the time.
const (
	// shortestRun gives the kernel's counters, which step by 10 ms, and a quota, whose period is 100 ms, room to show.
	shortestRun = 0.25
	// saturated is the use from which a resource counts as exhausted. Turns that must be waited for keep it below 1.
	saturated = 0.8
	// mostly is the use from which a resource may count as the limit if nothing is exhausted.
	mostly = 0.5
	// throttled applies to a quota's periods, and to the CPUs on which it held work back.
	throttled = 0.25
	// crowded is above what kernel threads use on the benchmark's behalf.
	crowded = 0.25
	stolen  = 0.15
	// contended is the number of waiting threads below which neighbours only fill idle time.
	contended = 0.2
	// journalBytes is what a file system may write for each sync, in no process's name.
	journalBytes = 32 << 10
)

// A diagnosis is the limit of one run, with its sentences.
type diagnosis struct {
	limit           Limit
	summary, remedy string
}

func (o observation) limitedBy(limit Limit, why, remedy string) diagnosis {
	return diagnosis{limit, fmt.Sprintf("The %s is limited by %s: %s.", o.subject(), limitNames[limit], why), "To raise it: " + remedy + "."}
}

// diagnose looks for causes from the outside in, since a throttled or crowded run also makes the device and the CPU look slow.
func (o observation) diagnose() diagnosis {
	x := o.result
	if o.Seconds < shortestRun {
		return diagnosis{Unclear, "No limit can be named from so short a run.", "Measure with a --duration of 1s or more."}
	}
	if x.Rate > 0 && x.keptUp() {
		return diagnosis{OfferedRate, fmt.Sprintf("No limit was reached: the %s kept up with the %s msg/s that were offered.", o.subject(), count(x.Rate)), ""}
	}
	if d, found := o.disturbance(); found {
		return d
	}
	device, cpus := o.deviceShare(), o.SubjectCPU+o.GeneratorCPU
	switch {
	case device >= saturated:
		return o.deviceLimit()
	case 1-o.IdleCPU >= saturated && cpus >= mostly:
		return o.cpuLimit(fmt.Sprintf("the CPUs were %s busy", percent(1-o.IdleCPU)))
	case o.SubjectThread >= saturated && o.SubjectThread >= o.GeneratorThread:
		return o.limitedBy(CPU, fmt.Sprintf("one of its threads ran %s of the time", percent(o.SubjectThread)), o.orBatches("use faster cores, or more --producers"))
	// A producer is a goroutine, which may move from thread to thread.
	case o.GeneratorThread >= saturated || o.GeneratorCPU*float64(o.host.CPUs) >= saturated*float64(max(x.Producers+x.Consumers, 1)):
		return o.limitedBy(Generator, "its senders were busy all the time, with CPUs to spare", "use more --producers, or run several generators with --target")
	case x.Layer == targetLayer:
		return o.limitedBy(Target, "the generator had CPU to spare, so the rate is that broker's, or the network's",
			"try a higher --inflight or --batch, and run uringmq bench on that broker's host to see what limits it there")
	// Nothing is exhausted, since in a closed loop the CPUs and the device take turns. The longer turn is the limit.
	case device >= mostly && device >= tieLimit*cpus:
		return o.deviceLimit()
	case cpus >= mostly && cpus >= tieLimit*device:
		return o.cpuLimit(fmt.Sprintf("the benchmark used %s of the CPUs' time, and only %s of the device's", percent(cpus), percent(device)))
	case !o.knowsCPUs():
		return diagnosis{Unclear, "The device is not the limit, and this host does not show how its CPUs are used.", ""}
	default:
		return o.limitedBy(InFlight, fmt.Sprintf("the CPUs (%s busy) and the device (%s) take turns, and neither is exhausted", percent(cpus), percent(device)),
			o.orBatches("keep more in flight (--inflight)"))
	}
}

// disturbance finds a limit that is not the hardware's or the benchmark's own.
func (o observation) disturbance() (d diagnosis, found bool) {
	othersOnDisk := o.OtherDiskBytesPerSec - journalBytes*o.scaled(o.result.SyncsPerSec)
	switch {
	case o.Seconds < shortestRun:
		return d, false
	case o.ThrottledPeriods >= throttled || o.ThrottledCPUs >= throttled:
		why := fmt.Sprintf("it ran out in %s of its periods, and each time every thread stopped until the next", percent(o.ThrottledPeriods))
		if o.ThrottledPeriods < throttled {
			why = fmt.Sprintf("it held work back on %.2f CPUs on average", o.ThrottledCPUs)
		}
		return o.limitedBy(CPUQuota, why, "raise the quota (cpu.max, Docker's --cpus or a pod's CPU limit), or pin cores instead"), true
	case o.IOLimitUsed >= saturated:
		return o.limitedBy(IOLimit, fmt.Sprintf("the device is throttled to %s, and %s of that was used", o.ioLimitText(), percent(o.IOLimitUsed)),
			"lift the limit (io.max, blkio.throttle, or Docker's --device-write-bps and its like); a faster disk would change nothing"), true
	case o.seesSubject() && o.OtherCPU >= crowded && 1-o.IdleCPU >= saturated && o.hadToWait():
		return o.limitedBy(OtherProcesses, fmt.Sprintf("they took %s of the CPUs' time, and left %s idle", percent(o.OtherCPU), percent(o.IdleCPU)),
			"stop them, or give the broker cores of its own, and measure again"), true
	case o.StealCPU >= stolen:
		return o.limitedBy(Steal, fmt.Sprintf("it withheld %s of the CPUs' time", percent(o.StealCPU)),
			"use a virtual machine with dedicated cores, or one that has not spent its CPU credits"), true
	case o.DiskBusy >= saturated && o.OwnDiskBytesPerSec > 0 && othersOnDisk >= o.OwnDiskBytesPerSec:
		return o.limitedBy(OtherProcesses, fmt.Sprintf("they moved %s on the same disk, against the benchmark's %s", bandwidth(o.OtherDiskBytesPerSec), bandwidth(o.OwnDiskBytesPerSec)),
			"stop them, or give the store a disk of its own, and measure again"), true
	}
	return d, false
}

// hadToWait assumes so where the kernel keeps no times for threads.
func (o observation) hadToWait() bool {
	return o.WaitingThreads >= contended || o.SubjectThread+o.GeneratorThread == 0
}

func (o observation) cpuLimit(why string) diagnosis {
	const ownHost = "run the generator on another host, with --target"
	switch {
	case o.GeneratorCPU >= tieLimit*o.SubjectCPU:
		return o.limitedBy(Generator, fmt.Sprintf("%s, and the generator's part was %s", why, percent(o.GeneratorCPU)), ownHost)
	case o.GeneratorCPU > 0:
		return o.limitedBy(CPU, why, o.orBatches("use more or faster cores, or "+ownHost))
	default:
		return o.limitedBy(CPU, why, o.orBatches("use more or faster cores"))
	}
}

// orBatches adds them to a remedy, where requests are single small messages.
func (o observation) orBatches(remedy string) string {
	const small = 16 << 10
	if x := o.result; x.Batch == 1 && x.Size <= small && x.DiskBytesPerSec > 0 {
		return remedy + "; batches (--batch) also cost less for each message"
	}
	return remedy
}

// deviceLimit blames the sync if a write of one block would take most of the time that the run's writes did.
func (o observation) deviceLimit() diagnosis {
	x, share := o.result, o.deviceShare()
	why := fmt.Sprintf("the disk was busy %s of the time", percent(share))
	switch {
	case x == o.device:
		why = fmt.Sprintf("each write took %s ms", figure(x.P50))
	case !o.comparesWithDevice():
	case share >= saturated:
		why = "it writes close to what the device takes alone, or more"
	default:
		why = fmt.Sprintf("its writes take the device %s of the time, and the rest goes to the CPU's turns between them", percent(share))
	}
	syncing := o.scaled(x.SyncsPerSec) * o.host.SyncP50Millis / 1000
	switch {
	case x.Flush == string(flush.Each) && o.hasSmallWrites():
		return o.limitedBy(SyncLatency, why, "use --flush sync, which is as safe and lets messages share a sync")
	case flush.Mode(x.Flush).Durable() && (o.hasSmallWrites() || syncing >= mostly*min(share, 1) && !o.host.SyncIsInDoubt()):
		return o.limitedBy(SyncLatency, why,
			"keep more in flight (--inflight), so that more messages share each sync, or use a disk with power-loss protection; uringmq bench flush shows what giving up durability would gain")
	case share < saturated:
		return o.limitedBy(DeviceBandwidth, why, "keep more in flight (--inflight), so that the CPU works while the device writes, or use a faster disk")
	default:
		return o.limitedBy(DeviceBandwidth, why, "use a faster disk or stripe several, or try --compress s2 if the bodies compress")
	}
}
