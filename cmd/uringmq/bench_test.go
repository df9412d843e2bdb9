package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/test/harness"
)

// bench runs the command in a folder that holds a user's file, which must be all that is left.
func bench(t *testing.T, args string) (*report.Report, string) {
	t.Helper()
	dir, out := t.TempDir(), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "mine"), nil, 0o600))
	text, err := exec.Command("uringmq", append(strings.Fields("bench "+args), "--dir", dir, "--json", out+"/json", "--html", out+"/html")...).CombinedOutput()
	if left, _ := os.ReadDir(dir); err != nil || len(left) != 1 {
		t.Fatalf("%s: %v, and left %v: %s", args, err, left, text)
	}
	r, err := report.Read(out + "/json")
	must(t, err)
	return r, string(text)
}

func TestBenchMeasuresEveryLayer(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"--flush sync --inflight 64", "--flush async --inflight 3 --size 10", "--flush each --inflight 2 --size 100KiB"} {
		r, text := bench(t, "--duration 50ms "+flags)
		if len(r.Results) != 3 || r.Host.FileSystem == "" || !strings.Contains(text, r.Host.FileSystem) {
			t.Fatalf("%s: %+v", flags, r)
		}
		for _, x := range r.Results {
			if x.Checked < x.Messages || x.Lost != 0 || x.DiskBytesPerSec <= x.PayloadBytesPerSec || x.WrittenPerPayloadByte <= 1 ||
				x.P50 <= 0 || x.P50 > x.P9999 || x.DeviceShare == 0 || x.CPUMicros == 0 || (x.GeneratorCPUMicros > 0) != (x.Layer == "broker") ||
				x.Flush != "async" && x.MessagesPerSync > float64(x.InFlight) || x.Flush == "each" && x.MessagesPerSync > 1 {
				t.Errorf("%s: %+v", flags, x)
			}
		}
	}
}

func TestBenchWorkloadsWithConsumers(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{
		"tail --rate 2k --consumers 3", "fanout --inflight 64 --batch 4 --keys 2 --payload json",
		"backlog --backlog 2MiB", "pull --backlog 1MiB", "keys --backlog 1MiB --keys 3",
	} {
		r, _ := bench(t, "--duration 50ms --workload "+flags)
		for _, x := range r.Results {
			if len(r.Results) != 2 || x.Checked == 0 || x.Lost != 0 || x.ConsumedPerSec == 0 || x.Rate > 0 && x.Messages+x.Unsent != 100 ||
				(x.ReadLatency.P50 == 0) != (x.Workload == "pull" || x.Workload == "keys") {
				t.Errorf("%s: %+v", flags, x)
			}
		}
	}
}

func TestBenchFlushFindsWhatEachPolicyLoses(t *testing.T) {
	t.Parallel()
	r, text := bench(t, "flush --duration 10ms --repeats 1 --inflight 8 --size 200 --flush-interval 100ms --io pagecache")
	if len(r.Policies) != 5 || len(r.Results) != 13 || !strings.Contains(text, "Giving up durability (async 100ms against sync)") || !strings.Contains(text, "Compression with zstd") {
		t.Fatalf("got %s", text)
	}
	for _, p := range r.Policies {
		durable := strings.HasPrefix(p.Contract, "once durable")
		if p.Kill.Acknowledged == 0 || p.PowerCut.Acknowledged == 0 || p.Kill.Lost > 0 && p.Name != "memory" ||
			(p.PowerCut.Lost == 0) != durable || (p.PeakUnsyncedBytes == 0) != durable {
			t.Errorf("%+v", p)
		}
	}
}

func TestAnInterruptedBenchLeavesNothing(t *testing.T) {
	t.Parallel()
	interruptBench(t, os.Interrupt)
	interruptBench(t, syscall.SIGHUP)
}

func interruptBench(t *testing.T, signal os.Signal) {
	dir := t.TempDir()
	bench := exec.Command("uringmq", "bench", "--dir", dir, "--layer", "broker", "--workload", "tail", "--rate", "1", "--duration", "1m", "--html", dir+"/page")
	var output strings.Builder
	bench.Stderr = &output
	must(t, bench.Start())
	harness.Eventually(t, "the broker has a log", func() bool {
		segments, _ := filepath.Glob(dir + "/*/broker/commitlog/*")
		return len(segments) > 0
	})
	must(t, bench.Process.Signal(signal))
	err := bench.Wait()
	if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 || !strings.Contains(output.String(), "interrupted") {
		t.Errorf("%v, left %v: %s", err, left, &output)
	}
}
