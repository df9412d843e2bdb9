package doctor

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/host"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Verdict says how much a finding matters.
type Verdict string

// The verdicts.
const (
	OK Verdict = "ok"
	// Slow means that the store works, below its best.
	Slow Verdict = "slow"
	// Warn means that acknowledged messages may not be durable, or that the store may not start.
	Warn Verdict = "warn"
	Fail Verdict = "fail"
)

// A Finding is one checked fact.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Value   string  `json:"value"`
	// Grade is set for the sync latency.
	Grade Grade `json:"grade,omitempty"`
	// Remedy is set unless the verdict is OK.
	Remedy string `json:"remedy,omitempty"`
}

// unless gives the finding a verdict and its remedy where holds is false. The first to apply stays.
func (f Finding) unless(holds bool, verdict Verdict, remedy string) Finding {
	if !holds && f.Verdict == OK {
		f.Verdict, f.Remedy = verdict, remedy
	}
	return f
}

func finding(check, format string, args ...any) Finding {
	return Finding{Check: check, Verdict: OK, Value: fmt.Sprintf(format, args...)}
}

func limitText(bytes int64) string {
	if bytes == 0 {
		return "no limit"
	}
	return humanize.IBytes(uint64(bytes))
}

// Findings judges the facts.
func (f *Facts) Findings() []Finding {
	return append(f.systemFindings(), f.storageFindings()...)
}

func (f *Facts) systemFindings() []Finding {
	var major, minor int
	_, _ = fmt.Sscanf(f.Kernel, "%d.%d", &major, &minor) // an odd name counts as old
	cpu := "no limit"
	if f.CPULimit > 0 {
		cpu = fmt.Sprintf("%.3g cores", f.CPULimit)
	}
	uringState := "available"
	if f.UringError != "" {
		uringState = "unavailable"
	}
	return []Finding{
		finding("kernel", "Linux %s, %d CPUs", f.Kernel, f.CPUs).
			unless(major > 5 || major == 5 && minor >= 14, Slow, "io_uring needs Linux 5.6, and prefaulting a backlog 5.14: upgrade the kernel"),
		finding("io_uring", "%s", uringState).unless(f.UringError == "", Slow, f.UringError),
		finding("locked memory", "%s", limitText(f.LockedMemoryBytes)).
			unless(f.LockedMemoryBytes == 0 || f.LockedMemoryBytes >= 1<<20, Slow,
				"some kernels count rings against this limit, for all of a user's processes: raise it to 1 MiB with ulimit -l or LimitMEMLOCK"),
		finding("huge pages", "%s", cmp.Or(f.HugePages, "not in this kernel")).
			unless(f.HugePages == "always" || f.HugePages == "madvise", Slow,
				"large writes reach the device in many pieces: write madvise to /sys/kernel/mm/transparent_hugepage/enabled"),
		finding("cgroup", "memory %s, CPU %s, I/O %s", limitText(f.MemoryLimitBytes), cpu, cmp.Or(f.IOLimit, "no limit")).
			unless(f.MemoryLimitBytes == 0 || f.MemoryLimitBytes >= 512<<20, Warn, "a loaded broker and its page cache want 512 MiB: raise the memory limit").
			unless(f.CPULimit == 0 || f.CPULimit >= float64(f.CPUs), Slow, "a throttled process stalls every commit: raise the CPU quota, or pin cores instead").
			unless(f.IOLimit == "", Slow, "figures will show this limit, not the disk: lift it in io.max or blkio.throttle"),
	}
}

func (f *Facts) storageFindings() []Finding {
	volatile := Fail
	if f.VolatileAllowed {
		volatile = Warn
	}
	alignment := "not stated by the file system"
	if f.DirectAlignment > 0 {
		alignment = fmt.Sprintf("%d bytes", f.DirectAlignment)
	}
	cache := cmp.Or(f.WriteCache, "unknown")
	switch {
	case f.WriteCache == host.WriteThrough:
	case f.FUA:
		cache += ", with FUA"
	case f.WriteCache != "":
		cache += ", without FUA"
	}
	return []Finding{
		finding("file system", "%s on %s, %s free", f.FileSystem, f.Device, humanize.IBytes(uint64(f.FreeBytes))).
			unless(f.Volatile == "", volatile, "a sync makes nothing durable on "+f.Volatile+", so serve needs --allow-volatile here: use a directory on a disk").
			unless(f.FileSystem != "overlay", Warn, "this layer goes with its container: mount a volume, and use that").
			unless(f.FreeBytes >= 2*store.DefaultSegmentSize, Warn, "two segments of the default size do not fit: free some space, or lower --segment-size"),
		finding("aligned write and read", "through the backend %s", f.Backend).
			unless(f.ReadBack, Fail, "other bytes were read than were written: do not store messages here").
			unless(f.Backend != string(disk.PageCache), Slow, f.BackendNote),
		finding("O_DIRECT alignment", "%s", alignment).
			unless(f.DirectAlignment <= disk.BlockSize, Slow, "the log is written in 4 KiB blocks: use a device with sectors no larger"),
		finding("write cache", "%s", cache).
			unless(f.WriteCache != "write back" || f.FUA, Slow, "each commit flushes the whole cache: a disk with power-loss protection or FUA commits sooner"),
		f.syncFinding(),
	}
}
