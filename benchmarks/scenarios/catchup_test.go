package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/tools/child"
)

// BenchmarkCatchUp holds a master's p99 beside an empty slave against its p99 alone, at a fixed rate.
// A slave's disk is another host's, for which /dev/shm stands in.
func BenchmarkCatchUp(b *testing.B) {
	const rounds, replicaAddress = 5, "127.0.0.1:20912"
	segments := []string{"--segment-size", "256MiB"}
	master := start(b, child.Command(executable, b.TempDir(), append(segments, "--role", "async-master", "--replica-listen", replicaAddress)...))
	load := func(flags string) report.Result {
		path := filepath.Join(b.TempDir(), "json")
		args := append(strings.Fields("bench --topic t --read-back=false "+flags), "--target", master.Namesrv, "--dir", b.TempDir(), "--json", path)
		if output, err := exec.Command(executable, args...).CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
		r, err := report.Read(path)
		must(b, err)
		return r.Results[0]
	}
	load("--batch 32 --duration 1m --warmup 0 --max-disk 4GiB")

	const steady = "--rate 10000 --duration 3s"
	var alone, beside, gained []float64
	dir, err := os.MkdirTemp("/dev/shm", "uringmq-slave-") //nolint:usetesting // it must be in memory
	must(b, err)
	b.Cleanup(func() { must(b, os.RemoveAll(dir)) })
	slave := start(b, child.Command(executable, dir, append(segments, "--role", "slave", "--broker-id", "1", "--master", replicaAddress)...))
	lag := func() float64 {
		status, err := replica.AskStatus(b.Context(), nil, replicaAddress)
		must(b, err)
		if len(status.Nodes) < 2 || status.Nodes[1].InSync {
			b.Fatalf("the slave is not catching up: %+v", status)
		}
		return float64(*status.Nodes[1].LagBytes)
	}
	for range rounds {
		must(b, syscall.Kill(slave.Pid(), syscall.SIGSTOP))
		alone = append(alone, load(steady).P99)
		must(b, syscall.Kill(slave.Pid(), syscall.SIGCONT))
		load("--rate 10000 --duration 500ms")
		before, result := lag(), load(steady)
		beside, gained = append(beside, result.P99), append(gained, (before-lag())/1e6)
	}
	b.Logf("p99 alone %.2f, and beside the slave %.2f", alone, beside)
	for name, values := range map[string][]float64{"ms-p99-alone": alone, "ms-p99-catching-up": beside, "MB-gained-in-a-run": gained} {
		b.ReportMetric(slices.Sorted(slices.Values(values))[rounds/2], name)
	}
}
