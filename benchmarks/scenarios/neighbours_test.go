package scenarios

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/tools/child"
)

// benchResult runs a `uringmq bench` of one case that writes JSON.
func benchResult(b *testing.B, command *exec.Cmd) report.Result {
	var said strings.Builder
	command.Stderr = &said
	output, err := command.Output()
	var measured report.Report
	if err = errors.Join(err, json.Unmarshal(output, &measured)); err != nil {
		b.Fatalf("%v\n%s", err, said.String())
	}
	return measured.Results[0]
}

// BenchmarkBadNeighbours gives the rate of senders beside each, over their rate alone just before.
func BenchmarkBadNeighbours(b *testing.B) {
	const rounds = 5
	broker := start(b, child.Command(executable, b.TempDir()))
	conn, large := dial(b, broker.Broker), client.Queue{Topic: "large"}
	_, err := conn.Send(b.Context(), large, nil, make([]byte, 1<<20))
	must(b, err)
	var pulls []byte
	for range 1000 {
		pulls = large.PullRequest(0, 32, "*", 0).Encode(pulls)
	}
	rate := func() float64 {
		return benchResult(b, exec.Command(executable, "bench", "--target", broker.Namesrv, "--duration", "2s", "--read-back=false", "--json", "-")).MessagesPerSec
	}
	for _, c := range []struct {
		name        string
		connections int
		says        []byte
	}{{"5000-idle", 5000, nil}, {"8-not-reading", 8, pulls}} {
		var ratios []float64
		for range rounds {
			alone := rate()
			var sockets []net.Conn
			for range c.connections {
				socket, err := net.Dial("tcp", broker.Broker)
				must(b, err)
				_, err = socket.Write(c.says)
				must(b, err)
				sockets = append(sockets, socket)
			}
			ratios = append(ratios, rate()/alone)
			for _, socket := range sockets {
				must(b, socket.Close())
			}
		}
		slices.Sort(ratios)
		b.Logf("%s: %.2f", c.name, ratios)
		b.ReportMetric(ratios[rounds/2], c.name)
	}
}

// newCgroup makes one with a memory limit, and returns its folder. It needs root.
func newCgroup(b *testing.B, limit int64) string {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	must(b, err)
	parent, limitFile := "/sys/fs/cgroup", "memory.max"
	if version1 := regexp.MustCompile(`:memory:(.*)`).FindSubmatch(memberships); version1 != nil {
		parent, limitFile = filepath.Join(parent, "memory", string(version1[1])), "memory.limit_in_bytes"
	}
	dir, err := os.MkdirTemp(parent, "uringmq-test") //nolint:usetesting // a cgroup
	must(b, err)
	b.Cleanup(func() { must(b, os.Remove(dir)) })
	must(b, os.WriteFile(filepath.Join(dir, limitFile), []byte(strconv.FormatInt(limit, 10)), 0))
	return dir
}

// BenchmarkIn512MiB has a broker find its budget by itself, in a cgroup that kills for more. The load is in there too.
func BenchmarkIn512MiB(b *testing.B) {
	for name, load := range map[string]string{"sync-1024": "", "500-connections": "--producers 500 --inflight 64000 --batch 32 --consumers 8"} {
		b.Run(name, func(b *testing.B) {
			r := benchResult(b, exec.Command("sh", "-c", `echo $$ > "$0/cgroup.procs" && exec "$2" bench --dir "$1" --json - `+
				"--layer broker --workload backlog --backlog 3GiB --duration 20s --max-disk 10GiB "+load, newCgroup(b, 512<<20), b.TempDir(), executable))
			b.ReportMetric(r.MessagesPerSec, "sent/s")
			b.ReportMetric(r.ConsumedPerSec, "drained/s")
			if r.Errors > 0 {
				b.Errorf("%d messages were rejected: %q", r.Errors, r.Notes)
			}
			b.ReportMetric(float64(r.PeakMemoryBytes>>20), "peak-MiB")
		})
	}
}
