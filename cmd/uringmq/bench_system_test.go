//go:build system

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/test/harness"
)

// A controlGroup is a cgroup of one test.
type controlGroup struct {
	t        *testing.T
	dir      string
	version1 bool
}

// newControlGroup takes a controller's name in version 1. In version 2 the group is
// made at the top, since a group that has processes cannot pass a controller on.
func newControlGroup(t *testing.T, controller string) controlGroup {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	must(t, err)
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	must(t, err)
	own := regexp.MustCompile(`[:,]` + controller + `(?:,[^:\n]*)?:(.*)`).FindSubmatch(memberships)
	for _, m := range mounts {
		switch {
		case own == nil && m.FSType == "cgroup2":
			return controlGroup{t, m.Mountpoint, false}.child()
		case own != nil && strings.Contains(m.VFSOptions+",", ","+controller+","):
			return controlGroup{t, filepath.Join(m.Mountpoint, strings.TrimPrefix(string(own[1]), m.Root)), true}.child()
		}
	}
	harness.Lacks(t, fmt.Errorf("no cgroup hierarchy has the controller %s", controller))
	return controlGroup{}
}

func (g controlGroup) child() controlGroup {
	dir, err := os.MkdirTemp(g.dir, "uringmq-test-")
	must(g.t, err)
	g.t.Cleanup(func() {
		harness.Eventually(g.t, "the cgroup is empty", func() bool { return !errors.Is(unix.Rmdir(dir), unix.EBUSY) })
	})
	return controlGroup{g.t, dir, g.version1}
}

func (g controlGroup) set(file, value string) {
	path := filepath.Join(g.dir, file)
	if _, err := os.Stat(path); err != nil {
		harness.Lacks(g.t, err)
	}
	must(g.t, os.WriteFile(path, []byte(value), 0))
}

// enter is the start of a command line that runs the rest in the group.
func (g controlGroup) enter() []string {
	return []string{"sh", "-c", `echo $$ > "$0/cgroup.procs" && exec "$@"`, g.dir}
}

// expectLimit runs the real command behind a prefix, and demands that its verdict names the limit, with the words.
func expectLimit(t *testing.T, prefix []string, dir string, limit report.Limit, words string) {
	path := filepath.Join(t.TempDir(), "report.json")
	args := slices.Concat(prefix, strings.Fields("uringmq bench --layer device,broker --duration 1s --warmup 200ms --repeats 3 --read-back=false --max-disk 1GiB"))
	text, err := exec.Command(args[0], append(args[1:], "--dir", dir, "--json", path)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	r, err := report.Read(path)
	must(t, err)
	if v := r.Verdict; v.Limit != limit || v.Remedy == "" || !strings.Contains(string(text), v.Summary) || !strings.Contains(string(text), words) {
		t.Errorf("want %s and %q, got %s", limit, words, text)
	}
}

func TestSystemBenchBlamesAThrottledDevice(t *testing.T) {
	image := filepath.Join(t.TempDir(), "image")
	must(t, errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, 2<<30)))
	run(t, "mkfs.ext4", "-q", image)
	dir := mount(t, "-o", "loop", image).dir
	var stat unix.Stat_t
	must(t, unix.Stat(dir, &stat))
	device := fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev))

	group := newControlGroup(t, "blkio")
	if group.version1 {
		group.set("blkio.throttle.write_bps_device", device+" 8000000")
	} else { // only here do a parent's limits bind
		group.set("io.max", device+" wbps=8000000")
		group = group.child()
	}
	expectLimit(t, group.enter(), dir, report.IOLimit, "throttled to 8.00 MB/s of writes")
}

func TestSystemBenchBlamesAParentsCPUQuota(t *testing.T) {
	parent := newControlGroup(t, "cpu")
	if parent.version1 {
		parent.set("cpu.cfs_period_us", "100000")
		parent.set("cpu.cfs_quota_us", "20000")
	} else {
		parent.set("cpu.max", "20000 100000")
	}
	expectLimit(t, parent.child().enter(), t.TempDir(), report.CPUQuota, "quota of 0.2 CPUs")
}

func TestSystemBenchBlamesABusyNeighbour(t *testing.T) {
	for range 3 * runtime.NumCPU() {
		neighbour := exec.Command("sh", "-c", "while :; do :; done")
		neighbour.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		must(t, neighbour.Start())
		t.Cleanup(func() {
			must(t, neighbour.Process.Kill())
			_ = neighbour.Wait() // it reports the kill
		})
	}
	expectLimit(t, nil, t.TempDir(), report.OtherProcesses, "of the CPUs' time")
}
