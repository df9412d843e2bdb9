package benchmarks

import (
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Host is what the figures were measured on.
type Host struct {
	Dir        string `json:"dir"`
	FileSystem string `json:"file_system"`
	Device     string `json:"device"`
	FreeBytes  int64  `json:"free_bytes"`
	Kernel     string `json:"kernel"`
	CPUs       int    `json:"cpus"`
}

func describeHost(dir string) (h Host, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return h, err
	}
	if h.Dir, err = filepath.EvalSymlinks(dir); err != nil {
		return h, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.ParentsFilter(h.Dir + "/"))
	if err != nil {
		return h, fmt.Errorf("find the file system of %s: %w", dir, err)
	}
	deepest := ""
	for _, m := range mounts {
		if inside, err := filepath.Rel(m.Mountpoint, h.Dir); err == nil && filepath.IsLocal(inside) && len(m.Mountpoint) >= len(deepest) {
			deepest, h.FileSystem, h.Device = m.Mountpoint, m.FSType, m.Source
		}
	}
	var space unix.Statfs_t
	if err := unix.Statfs(dir, &space); err != nil {
		return h, fmt.Errorf("find the free space of %s: %w", dir, err)
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return h, err
	}
	h.FreeBytes, h.Kernel, h.CPUs = int64(space.Bavail)*space.Bsize, unix.ByteSliceToString(system.Release[:]), runtime.NumCPU()
	return h, nil
}
