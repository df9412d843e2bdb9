package cgroup

import (
	"fmt"
	"strings"
	"time"
)

// CPUThrottling is how often and how long a quota has stopped a group so far.
type CPUThrottling struct {
	Periods, ThrottledPeriods int64
	// Time is summed over the CPUs.
	Time time.Duration
}

// CPUThrottling has an entry for each file that counts it, by the file's path.
func (g Groups) CPUThrottling() map[string]CPUThrottling {
	counts := map[string]CPUThrottling{}
	for _, dir := range g.cpu.dirs {
		// The second file, of Linux 6.6, has only the time, but includes ancestors that a container cannot see.
		for _, file := range []string{dir + "/cpu.stat", dir + "/cpu.stat.local"} {
			text := g.read(file)
			counts[file] = CPUThrottling{
				Periods: number(text, "nr_periods "), ThrottledPeriods: number(text, "nr_throttled "),
				Time: time.Duration(number(text, "throttled_time ") + 1000*number(text, "throttled_usec ")),
			}
		}
	}
	return counts
}

// An IOLimit is one group's bound on one kind of I/O to one device.
type IOLimit struct {
	// Kind is a key of io.max: rbps, wbps, riops or wiops.
	Kind      string
	PerSecond int64
}

// String spells it as io.max does.
func (l IOLimit) String() string { return fmt.Sprintf("%s=%d", l.Kind, l.PerSecond) }

// IOUsage is a limit, and the bytes or operations that have counted against it so far.
type IOUsage struct {
	IOLimit
	Used int64
}

// ioKinds has each kind's counter in io.stat, and its files and its counter in version 1.
var ioKinds = []struct{ kind, counter, limitFile, counterFile, direction string }{
	{"rbps", "rbytes", "read_bps_device", "io_service_bytes", "Read"},
	{"wbps", "wbytes", "write_bps_device", "io_service_bytes", "Write"},
	{"riops", "rios", "read_iops_device", "io_serviced", "Read"},
	{"wiops", "wios", "write_iops_device", "io_serviced", "Write"},
}

// IOUsage lists the limits on a whole disk, which is given as "major:minor".
func (g Groups) IOUsage(device string) (usage []IOUsage) {
	dirs := g.io.dirs
	if g.io.version1 { // there a group's limits do not bind its children
		dirs = dirs[:min(len(dirs), 1)]
	}
	for _, k := range ioKinds {
		for _, dir := range dirs {
			u := IOUsage{IOLimit: IOLimit{Kind: k.kind}}
			if g.io.version1 {
				u.PerSecond = number(g.read(dir, "blkio.throttle."+k.limitFile), device+" ")
				u.Used = number(g.read(dir, "blkio.throttle."+k.counterFile), device+" "+k.direction+" ")
			} else {
				u.PerSecond, u.Used = keyed(g.read(dir, "io.max"), device, k.kind), keyed(g.read(dir, "io.stat"), device, k.counter)
			}
			if u.PerSecond > 0 {
				usage = append(usage, u)
			}
		}
	}
	return usage
}

// IOLimits has the tightest of each kind.
func (g Groups) IOLimits(device string) (limits []IOLimit) {
	for _, u := range g.IOUsage(device) {
		if last := len(limits) - 1; last >= 0 && limits[last].Kind == u.Kind {
			limits[last].PerSecond = min(limits[last].PerSecond, u.PerSecond)
		} else {
			limits = append(limits, u.IOLimit)
		}
	}
	return limits
}

// keyed reads a value from lines like "8:0 rbps=max wbps=1048576".
func keyed(text, device, key string) int64 {
	for line := range strings.Lines(text) {
		if pairs, ok := strings.CutPrefix(line, device+" "); ok {
			return number(strings.ReplaceAll(pairs, " ", "\n"), key+"=")
		}
	}
	return 0
}
