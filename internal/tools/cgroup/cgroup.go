// Package cgroup reads the limits that control groups of version 1 or 2 put on a
// process, and how hard it runs into them. What a kernel or a sandbox hides counts as no limit.
package cgroup

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Groups are those of one process.
type Groups struct {
	root            fs.FS
	cpu, memory, io hierarchy
}

// A hierarchy is the directory of a process's group, and then those of its visible ancestors.
type hierarchy struct {
	dirs     []string
	version1 bool
}

// Of finds a process's groups. Root is the file system that has proc and sys.
func Of(root fs.FS, pid int) Groups {
	g := Groups{root: root}
	memberships := g.read("proc", strconv.Itoa(pid), "cgroup")
	mounts, _ := mountinfo.GetMountsFromReader(strings.NewReader(g.read("proc/self/mountinfo")), mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	g.cpu, g.memory, g.io = locate("cpu", memberships, mounts), locate("memory", memberships, mounts), locate("blkio", memberships, mounts)
	return g
}

// locate takes a controller's name in version 1. One that is in no such hierarchy is in the unified one.
func locate(controller, memberships string, mounts []*mountinfo.Info) (h hierarchy) {
	lists := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	var group string
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) == 3 && !h.version1 && (fields[1] == "" || lists(fields[1])) {
			group, h.version1 = fields[2], fields[1] != ""
		}
	}
	for _, m := range mounts {
		if h.version1 && lists(m.VFSOptions) || !h.version1 && m.FSType == "cgroup2" {
			if dirs := ancestry(m, group); len(dirs) > len(h.dirs) {
				h.dirs = dirs
			}
		}
	}
	return h
}

// ancestry is empty if the mount does not show the group. A container's mount often begins at its own group.
func ancestry(m *mountinfo.Info, group string) (dirs []string) {
	below, ok := strings.CutPrefix(group+"/", strings.TrimSuffix(m.Root, "/")+"/")
	if !ok || group == "" || strings.HasPrefix(below, "../") {
		return nil
	}
	for below = path.Join(".", below); ; below = path.Dir(below) {
		dirs = append(dirs, path.Join(".", m.Mountpoint, below))
		if below == "." {
			return dirs
		}
	}
}

func (g Groups) read(parts ...string) string {
	data, _ := fs.ReadFile(g.root, path.Join(parts...))
	return strings.TrimSpace(string(data))
}

// number is what follows the prefix on the first line that has it, or 0.
func number(text, prefix string) int64 {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, prefix); ok {
			n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64) // "max" is no limit
			return n
		}
	}
	return 0
}

// MemoryLimit is the tightest in bytes, or 0.
func (g Groups) MemoryLimit() (limit int64) {
	for _, dir := range g.memory.dirs {
		bytes := number(cmp.Or(g.read(dir, "memory.max"), g.read(dir, "memory.limit_in_bytes")), "")
		if bytes > 0 && bytes < 1<<60 { // version 1 spells "none" as a huge number
			limit = tighter(limit, bytes)
		}
	}
	return limit
}

// CPULimit is the tightest quota in cores, or 0.
func (g Groups) CPULimit() (limit float64) {
	for _, dir := range g.cpu.dirs {
		var quota, period float64
		share := cmp.Or(g.read(dir, "cpu.max"), g.read(dir, "cpu.cfs_quota_us")+" "+g.read(dir, "cpu.cfs_period_us"))
		if _, err := fmt.Sscan(share, &quota, &period); err == nil && quota > 0 && period > 0 {
			limit = tighter(limit, quota/period)
		}
	}
	return limit
}

func tighter[T int64 | float64](limit, other T) T { return min(cmp.Or(limit, other), other) }
