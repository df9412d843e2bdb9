package cgroup

import (
	"fmt"
	"testing"
	"testing/fstest"
	"time"
)

func mountLine(root, point, fileSystem, options string) string {
	return fmt.Sprintf("37 36 0:33 %s %s rw,relatime - %s %[3]s %s\n", root, point, fileSystem, options)
}

func TestLimitsAndTheirCounters(t *testing.T) {
	unified := mountLine("/", "/sys/fs/cgroup", "cgroup2", "rw,nsdelegate")
	for name, c := range map[string]struct {
		files         map[string]string
		memory        int64
		cpu           float64
		limits, usage string
		throttling    CPUThrottling
	}{
		"version 2, with a tighter parent": {
			files: map[string]string{
				"proc/7/cgroup": "0::/pod/app\n", "proc/self/mountinfo": unified,
				"sys/fs/cgroup/pod/app/memory.max": "max\n",
				"sys/fs/cgroup/pod/app/cpu.max":    "400000 100000\n",
				"sys/fs/cgroup/pod/app/io.max":     "8:0 rbps=max wbps=900 riops=max wiops=50\n",
				"sys/fs/cgroup/pod/app/io.stat":    "8:0 rbytes=1 wbytes=2 rios=3 wios=4 dbytes=0 dios=0\n",
				"sys/fs/cgroup/pod/memory.max":     "1000\n",
				"sys/fs/cgroup/pod/cpu.max":        "150000 100000\n",
				"sys/fs/cgroup/pod/cpu.stat":       "usage_usec 9\nnr_periods 40\nnr_throttled 30\nthrottled_usec 2000\n",
				"sys/fs/cgroup/pod/io.max":         "8:16 rbps=1 wbps=1 riops=max wiops=max\n8:0 rbps=max wbps=200 riops=max wiops=max\n",
				"sys/fs/cgroup/pod/io.stat":        "8:16 rbytes=9 wbytes=9 rios=9 wios=9\n8:0 rbytes=10 wbytes=20 rios=30 wios=40\n",
			},
			memory: 1000, cpu: 1.5, limits: "[wbps=200 wiops=50]", usage: "wbps=900:2 wbps=200:20 wiops=50:4 ", throttling: CPUThrottling{40, 30, 2 * time.Millisecond},
		},
		"version 2 in a namespace, under a parent that it cannot see": {
			files: map[string]string{
				"proc/7/cgroup": "0::/\n", "proc/self/mountinfo": unified,
				"sys/fs/cgroup/cpu.max": "max 100000\n", "sys/fs/cgroup/cpu.stat.local": "throttled_usec 5000\n",
			},
			throttling: CPUThrottling{Time: 5 * time.Millisecond},
		},
		"a process outside the namespace": {
			files: map[string]string{"proc/7/cgroup": "0::/../other\n", "proc/self/mountinfo": unified, "sys/fs/cgroup/memory.max": "1000\n"},
		},
		"version 1 beside an empty version 2, where only the group's own I/O limits bind": {
			files: map[string]string{
				"proc/7/cgroup": "7:blkio:/a/b\n3:cpuset:/c\n1:cpuacct,cpu:/a/b\n0::/\n",
				"proc/self/mountinfo": mountLine("/", "/cg/set", "cgroup", "rw,cpuset") + mountLine("/", "/cg/cpu", "cgroup", "rw,cpu,cpuacct") +
					mountLine("/", "/cg/io", "cgroup", "rw,blkio") + mountLine("/", "/cg/unified", "cgroup2", "rw"),
				"cg/cpu/a/b/cpu.cfs_quota_us": "-1\n", "cg/cpu/a/b/cpu.cfs_period_us": "100000\n",
				"cg/cpu/a/cpu.cfs_quota_us": "25000\n", "cg/cpu/a/cpu.cfs_period_us": "100000\n",
				"cg/cpu/a/cpu.stat":                         "nr_periods 4\nnr_throttled 3\nthrottled_time 2000\n",
				"cg/io/a/blkio.throttle.write_iops_device":  "8:0 5\n",
				"cg/io/a/b/blkio.throttle.write_bps_device": "8:16 1\n8:0 200\n",
				"cg/io/a/b/blkio.throttle.io_service_bytes": "8:0 Read 10\n8:0 Write 20\n8:0 Total 30\nTotal 30\n",
			},
			cpu: 0.25, limits: "[wbps=200]", usage: "wbps=200:20 ", throttling: CPUThrottling{4, 3, 2 * time.Microsecond},
		},
		"version 1 in a container, whose mounts begin at its own group": {
			files: map[string]string{
				"proc/7/cgroup": "7:blkio:/docker/x\n4:memory:/docker/x\n3:cpu,cpuacct:/docker/x/job\n",
				"proc/self/mountinfo": mountLine("/docker/x", "/cg/memory", "cgroup", "rw,memory") + mountLine("/docker/x", "/cg/cpu", "cgroup", "rw,cpu,cpuacct") +
					mountLine("/docker/x", "/cg/io", "cgroup", "rw,blkio"),
				"cg/memory/memory.limit_in_bytes": "9223372036854771712\n",
				"cg/cpu/job/cpu.cfs_quota_us":     "50000\n", "cg/cpu/job/cpu.cfs_period_us": "100000\n",
				"cg/io/blkio.throttle.read_iops_device": "8:0 5\n", "cg/io/blkio.throttle.io_serviced": "8:0 Read 1\n8:0 Write 2\n",
			},
			cpu: 0.5, limits: "[riops=5]", usage: "riops=5:1 ",
		},
		"nothing": {},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		g := Of(root, 7)
		var limits, usage string
		if l := g.IOLimits("8:0"); l != nil {
			limits = fmt.Sprint(l)
		}
		for _, u := range g.IOUsage("8:0") {
			usage += fmt.Sprintf("%s:%d ", u.IOLimit, u.Used)
		}
		var throttling CPUThrottling
		for _, counts := range g.CPUThrottling() {
			if counts.Time > throttling.Time {
				throttling = counts
			}
		}
		if g.MemoryLimit() != c.memory || g.CPULimit() != c.cpu || limits != c.limits || usage != c.usage || throttling != c.throttling {
			t.Errorf("%s: memory %d, CPU %g, I/O %s, usage %s, throttling %v", name, g.MemoryLimit(), g.CPULimit(), limits, usage, throttling)
		}
	}
}
