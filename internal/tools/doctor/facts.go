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
	"strings"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/host"
	"github.com/uringmq/uringmq/internal/tools/cgroup"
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

var chosenSetting = regexp.MustCompile(`\[(\w+)\]`)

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

	groups := cgroup.Of(root, os.Getpid())
	f.MemoryLimitBytes, f.CPULimit = groups.MemoryLimit(), groups.CPULimit()
	for _, limit := range groups.IOLimits(read(diskDir, "dev")) {
		f.IOLimit = strings.TrimSpace(f.IOLimit + " " + limit.String())
	}
}
