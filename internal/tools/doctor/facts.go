// Package doctor finds out what a machine offers a store, and what to do about what it lacks.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/host"
	"github.com/uringmq/uringmq/uring"
)

// Facts describe a host and one directory on it. Their JSON form is part of the
// commands' interface. What could not be found out is left out.
type Facts struct {
	Kernel string `json:"kernel"`
	CPUs   int    `json:"cpus"`
	// UringError is empty if io_uring works.
	UringError string `json:"io_uring_error,omitempty"`
	// The limits are 0 where there is none.
	LockedMemoryBytes int64   `json:"locked_memory_limit_bytes,omitempty"`
	MemoryLimitBytes  int64   `json:"cgroup_memory_limit_bytes,omitempty"`
	CPULimit          float64 `json:"cgroup_cpu_limit,omitempty"`
	IOLimit           string  `json:"cgroup_io_limit,omitempty"`
	HugePages         string  `json:"transparent_huge_pages,omitempty"`

	Dir          string `json:"dir"`
	FileSystem   string `json:"file_system"`
	MountOptions string `json:"mount_options"`
	Device       string `json:"device"`
	FreeBytes    int64  `json:"free_bytes"`
	// Volatile names what keeps a sync from making anything durable, if something is known to.
	Volatile string `json:"volatile,omitempty"`
	// VolatileAllowed makes that a warning instead of a failure.
	VolatileAllowed bool `json:"-"`
	// WriteCache is the kernel's "write back" or "write through".
	WriteCache string `json:"write_cache,omitempty"`
	FUA        bool   `json:"fua"`

	Probe
}

// Examine takes a fraction of a second, and writes one small file in dir, which it removes.
func Examine(ctx context.Context, dir string) (f Facts, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return f, err
	}
	if f.Dir, err = filepath.EvalSymlinks(dir); err != nil {
		return f, err
	}
	mount, err := host.Describe(f.Dir)
	if err != nil {
		return f, fmt.Errorf("find the file system of %s: %w", dir, err)
	}
	var system unix.Utsname
	var locked unix.Rlimit
	var space unix.Statfs_t
	if err := cmp.Or(unix.Uname(&system), unix.Getrlimit(unix.RLIMIT_MEMLOCK, &locked), unix.Statfs(dir, &space)); err != nil {
		return f, err
	}
	f.FileSystem, f.Device, f.MountOptions = mount.FileSystem, mount.Device, mount.Options
	f.FreeBytes, f.Volatile = disk.BlockBytes(&space, space.Bavail), mount.Volatile
	f.Kernel, f.CPUs = unix.ByteSliceToString(system.Release[:]), runtime.NumCPU()
	if locked.Cur <= math.MaxInt64 {
		f.LockedMemoryBytes = int64(locked.Cur)
	}
	ring, err := uring.New(1)
	if err == nil {
		err = ring.Close()
	}
	if err != nil {
		f.UringError = err.Error()
	}
	f.readKernelFiles(os.DirFS("/"), strings.TrimPrefix(mount.SysDir, "/"))
	f.Probe, err = probe(ctx, dir)
	return f, err
}

var (
	chosenSetting = regexp.MustCompile(`\[(\w+)\]`)
	// cgroupLine matches the unified hierarchy, whose list of controllers is empty, and those of version 1.
	cgroupLine = regexp.MustCompile(`(?m)^\d+:([^:]*):(.*)$`)
)

// readKernelFiles reads /proc and /sys under root. DiskDir is the block device's directory there.
func (f *Facts) readKernelFiles(root fs.FS, diskDir string) {
	read := func(parts ...string) string {
		data, _ := fs.ReadFile(root, path.Join(parts...)) // a kernel or a sandbox may lack any of them
		return strings.TrimSpace(string(data))
	}
	if match := chosenSetting.FindStringSubmatch(read("sys/kernel/mm/transparent_hugepage/enabled")); match != nil {
		f.HugePages = match[1]
	}
	f.WriteCache = read(diskDir, "queue/write_cache")
	f.FUA = read(diskDir, "queue/fua") == "1"

	for _, match := range cgroupLine.FindAllStringSubmatch(read("proc/self/cgroup"), -1) {
		// A group is held to the limits of all its ancestors too.
		for group, last := path.Clean("/"+match[2]), ""; group != last; group, last = path.Dir(group), group {
			dir := path.Join("sys/fs/cgroup", match[1], group)
			memory, err := strconv.ParseInt(cmp.Or(read(dir, "memory.max"), read(dir, "memory.limit_in_bytes")), 10, 64)
			if err == nil && memory < 1<<60 { // version 1 spells "none" as a huge number
				f.MemoryLimitBytes = tighter(f.MemoryLimitBytes, memory)
			}
			var quota, period float64
			share := cmp.Or(read(dir, "cpu.max"), read(dir, "cpu.cfs_quota_us")+" "+read(dir, "cpu.cfs_period_us"))
			if _, err := fmt.Sscan(share, &quota, &period); err == nil && quota > 0 && period > 0 {
				f.CPULimit = tighter(f.CPULimit, quota/period)
			}
			for line := range strings.Lines(read(dir, "io.max")) {
				if device, limits, _ := strings.Cut(strings.TrimSpace(line), " "); device == read(diskDir, "dev") {
					f.IOLimit = cmp.Or(f.IOLimit, limits)
				}
			}
		}
	}
}

func tighter[T int64 | float64](limit, other T) T { return min(cmp.Or(limit, other), other) }
