package doctor

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/uringmq/uringmq/test/harness"
)

func TestExamineDoesRealIOAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	f, err := Examine(t.Context(), dir)
	harness.Must(t, err)
	if left, _ := os.ReadDir(dir); len(left) > 0 || !f.ReadBack || f.SyncP50Millis <= 0 || f.FileSystem == "" || f.Kernel == "" {
		t.Errorf("got %+v, and the files %v", f, left)
	}
}

func TestKernelFiles(t *testing.T) {
	root := fstest.MapFS{}
	var got Facts
	got.readKernelFiles(root, "sda")
	if got != (Facts{}) {
		t.Errorf("from no files: %+v", got)
	}
	for path, text := range map[string]string{
		fmt.Sprintf("proc/%d/cgroup", os.Getpid()):   "0::/pod/app\n",
		"proc/self/mountinfo":                        "37 36 0:33 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
		"sys/fs/cgroup/pod/memory.max":               "1000\n",
		"sys/fs/cgroup/pod/cpu.max":                  "150000 100000\n",
		"sys/fs/cgroup/pod/io.max":                   "8:16 wbps=1\n8:0 rbps=max wbps=2 riops=max wiops=3\n",
		"sda/dev":                                    "8:0\n",
		"sda/queue/write_cache":                      "write back\n",
		"sda/queue/fua":                              "1\n",
		"sys/kernel/mm/transparent_hugepage/enabled": "always [madvise] never\n",
	} {
		root[path] = &fstest.MapFile{Data: []byte(text)}
	}
	got.readKernelFiles(root, "sda")
	if got != (Facts{MemoryLimitBytes: 1000, CPULimit: 1.5, IOLimit: "wbps=2 wiops=3", WriteCache: "write back", FUA: true, HugePages: "madvise"}) {
		t.Errorf("got %+v", got)
	}
}

func TestSyncLatencyIsGraded(t *testing.T) {
	for millis, want := range map[float64]string{0.02: "warn implausible", 0.07: "ok excellent", 0.6: "ok good", 4.3: "slow fair", 12: "slow poor"} {
		f := Facts{Probe: Probe{SyncP50Millis: millis}}
		got := f.syncFinding()
		if fmt.Sprint(got.Verdict, " ", got.Grade) != want || !strings.HasSuffix(got.Value, string(got.Grade)) || millis == 4.3 && !strings.Contains(got.Remedy, "233 msg/s") {
			t.Errorf("%g ms: %+v", millis, got)
		}
	}
	if crowded := (Facts{Probe: Probe{SyncP50Millis: 4, CPUBusy: 1}}); !strings.Contains(crowded.syncFinding().Remedy, "CPUs were 100% busy") {
		t.Errorf("on a busy host: %+v", crowded.syncFinding())
	}
	if protected := (Facts{WriteCache: "write through", Probe: Probe{SyncP50Millis: 0.02}}); protected.SyncGrade() != Excellent {
		t.Errorf("a protected cache is %s", protected.SyncGrade())
	}
}

func TestEachProblemGetsItsVerdictAndRemedy(t *testing.T) {
	for want, change := range map[string]func(*Facts){
		"":                            func(*Facts) {},
		"kernel slow":                 func(f *Facts) { f.Kernel = "5.4.0" },
		"io_uring slow":               func(f *Facts) { f.UringError = "seccomp" },
		"locked memory slow":          func(f *Facts) { f.LockedMemoryBytes = 64 << 10 },
		"huge pages slow":             func(f *Facts) { f.HugePages = "never" },
		"cgroup warn":                 func(f *Facts) { f.MemoryLimitBytes, f.CPULimit = 100<<20, 1 },
		"cgroup slow":                 func(f *Facts) { f.CPULimit = 1 },
		"file system warn":            func(f *Facts) { f.FileSystem = "overlay" },
		"aligned write and read fail": func(f *Facts) { f.ReadBack = false },
		"write cache slow":            func(f *Facts) { f.FUA = false },
		"sync latency warn":           func(f *Facts) { f.SyncP50Millis = 0.02 },
		"sync latency slow":           func(f *Facts) { f.SyncP50Millis = 25 },
	} {
		f := Facts{
			Kernel: "6.8.0-1", CPUs: 4, HugePages: "madvise", FileSystem: "xfs", FreeBytes: 1 << 40, WriteCache: "write back", FUA: true,
			Probe: Probe{Backend: "uring", ReadBack: true, SyncP50Millis: 0.5},
		}
		change(&f)
		var got []string
		for _, finding := range f.Findings() {
			if finding.Remedy != "" {
				got = append(got, finding.Check+" "+string(finding.Verdict))
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
