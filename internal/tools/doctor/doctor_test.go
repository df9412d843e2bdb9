package doctor

import (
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
	for name, c := range map[string]struct {
		files map[string]string
		want  Facts
	}{
		"cgroup v2, with a tighter parent": {map[string]string{
			"proc/self/cgroup":                           "0::/pod/app\n",
			"sys/fs/cgroup/pod/app/memory.max":           "max\n",
			"sys/fs/cgroup/pod/app/cpu.max":              "400000 100000\n",
			"sys/fs/cgroup/pod/memory.max":               "1000\n",
			"sys/fs/cgroup/pod/cpu.max":                  "150000 100000\n",
			"sys/fs/cgroup/pod/io.max":                   "8:16 wbps=1\n8:0 wbps=2\n",
			"sda/dev":                                    "8:0\n",
			"sda/queue/write_cache":                      "write back\n",
			"sda/queue/fua":                              "1\n",
			"sys/kernel/mm/transparent_hugepage/enabled": "always [madvise] never\n",
		}, Facts{MemoryLimitBytes: 1000, CPULimit: 1.5, IOLimit: "wbps=2", WriteCache: "write back", FUA: true, HugePages: "madvise"}},
		"cgroup v1 in a container, which sees its own group as the root": {map[string]string{
			"proc/self/cgroup":                            "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":  "9223372036854771712\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "50000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
		}, Facts{CPULimit: 0.5}},
		"nothing": {},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		var got Facts
		got.readKernelFiles(root, "sda")
		if got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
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
