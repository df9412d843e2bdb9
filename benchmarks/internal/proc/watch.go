package proc

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"github.com/prometheus/procfs/blockdevice"

	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/tools/cgroup"
)

const sectorSize = 512

// A sample is the host's counters at one moment. One that cannot be read stays 0.
type sample struct {
	at                 time.Time
	load               float64
	cpus               cpuTimes
	subject, generator processSample
	throttling         map[string]cgroup.CPUThrottling
	io                 []cgroup.IOUsage
	disk               blockdevice.IOStats
}

// cpuTimes are seconds, summed over the CPUs that this process may use.
type cpuTimes struct {
	count             int
	busy, idle, steal float64
}

type processSample struct {
	cpu       time.Duration
	diskBytes uint64
	threads   map[int]procfs.ProcSchedstat
}

// WatchHost records what the host does until the returned function is called. The generator is
// this process. Subject may be the same, or 0 if unknown. DiskDir is the disk's directory in /sys, or "".
func WatchHost(subject Process, diskDir string) (stop func() report.Conditions) {
	before := takeSample(subject, diskDir)
	return func() report.Conditions { return takeSample(subject, diskDir).since(before) }
}

func takeSample(subject Process, diskDir string) sample {
	self := Process(os.Getpid())
	groups := cgroup.Of(os.DirFS("/"), int(self))
	s := sample{throttling: groups.CPUThrottling()}
	if diskDir != "" {
		number, _ := os.ReadFile(filepath.Join(diskDir, "dev"))
		s.io = groups.IOUsage(strings.TrimSpace(string(number)))
		if block, err := blockdevice.NewDefaultFS(); err == nil {
			s.disk, _, _ = block.SysBlockDeviceStat(filepath.Base(diskDir))
		}
	}
	s.at = time.Now()
	kernel, err := procfs.NewDefaultFS()
	if err != nil {
		return s
	}
	if load, err := kernel.LoadAvg(); err == nil {
		s.load = load.Load1
	}
	s.cpus = readCPUTimes(kernel)
	if subject != 0 {
		s.subject = subject.sample(kernel)
	}
	if subject != self {
		s.generator = self.sample(kernel)
	}
	return s
}

func readCPUTimes(kernel procfs.FS) (t cpuTimes) {
	self, err := kernel.Self()
	if err != nil {
		return t
	}
	status, _ := self.NewStatus()
	stat, _ := kernel.Stat()
	for _, id := range status.CpusAllowedList {
		if cpu, online := stat.CPU[int64(id)]; online {
			t.count++
			t.busy += cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
			t.idle += cpu.Idle + cpu.Iowait
			t.steal += cpu.Steal
		}
	}
	return t
}

func (p Process) sample(kernel procfs.FS) processSample {
	s := processSample{threads: map[int]procfs.ProcSchedstat{}}
	s.cpu, _ = p.CPU()
	if process, err := kernel.Proc(int(p)); err == nil {
		io, _ := process.IO()
		s.diskBytes = io.ReadBytes + io.WriteBytes
	}
	threads, _ := kernel.AllThreads(int(p))
	for _, thread := range threads {
		if times, err := thread.Schedstat(); err == nil {
			s.threads[thread.PID] = times
		}
	}
	return s
}

// grown is 0 for a counter that was reset, or could no longer be read.
func grown[T uint64 | int64 | float64 | time.Duration](now, before T) float64 {
	return float64(max(now, before) - before)
}

func (s sample) since(before sample) report.Conditions {
	elapsed := s.at.Sub(before.at)
	seconds := elapsed.Seconds()
	c := report.Conditions{Seconds: seconds, LoadAverage: before.load}

	var subjectWaiting, generatorWaiting float64
	c.SubjectThread, subjectWaiting = s.subject.threadShares(before.subject, elapsed)
	c.GeneratorThread, generatorWaiting = s.generator.threadShares(before.generator, elapsed)
	c.WaitingThreads = subjectWaiting + generatorWaiting
	if s.cpus != before.cpus { // a sandbox may show only zeros
		capacity := seconds * float64(s.cpus.count)
		c.SubjectCPU = grown(s.subject.cpu, before.subject.cpu) / float64(time.Second) / capacity
		c.GeneratorCPU = grown(s.generator.cpu, before.generator.cpu) / float64(time.Second) / capacity
		c.StealCPU = grown(s.cpus.steal, before.cpus.steal) / capacity
		// The kernel times idling and processes, but only samples the busy states, so the others get what is left.
		// The time of a wake-up can count as both idle and the process's.
		left := max(1-c.StealCPU-c.SubjectCPU-c.GeneratorCPU, 0)
		c.IdleCPU = min(grown(s.cpus.idle, before.cpus.idle)/capacity, left)
		c.OtherCPU = left - c.IdleCPU
	}

	for file, now := range s.throttling {
		then := before.throttling[file]
		c.ThrottledCPUs = max(c.ThrottledCPUs, grown(now.Time, then.Time)/float64(elapsed))
		c.ThrottledPeriods = max(c.ThrottledPeriods, grown(now.ThrottledPeriods, then.ThrottledPeriods)/max(grown(now.Periods, then.Periods), 1))
	}
	for i, now := range s.io[:min(len(s.io), len(before.io))] {
		used := grown(now.Used, before.io[i].Used) / seconds / float64(now.PerSecond)
		if now.IOLimit == before.io[i].IOLimit && used >= c.IOLimitUsed {
			c.IOLimit, c.IOLimitUsed = now.String(), used
		}
	}

	own := grown(s.subject.diskBytes, before.subject.diskBytes)
	all := sectorSize * grown(s.disk.ReadSectors+s.disk.WriteSectors, before.disk.ReadSectors+before.disk.WriteSectors)
	c.OwnDiskBytesPerSec, c.OtherDiskBytesPerSec = min(own, all)/seconds, grown(all, own)/seconds
	c.DiskBusy = min(grown(s.disk.IOsTotalTicks, before.disk.IOsTotalTicks)/1000/seconds, 1)
	return c
}

// threadShares returns the share of the time that the busiest thread ran, and how many threads waited for a CPU on average.
func (s processSample) threadShares(before processSample, elapsed time.Duration) (busiest, waiting float64) {
	for id, now := range s.threads {
		busiest = max(busiest, grown(now.RunningNanoseconds, before.threads[id].RunningNanoseconds)/float64(elapsed))
		waiting += grown(now.WaitingNanoseconds, before.threads[id].WaitingNanoseconds) / float64(elapsed)
	}
	return min(busiest, 1), waiting
}
