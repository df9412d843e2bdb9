package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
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
		if judged := r.Judge(); !reflect.DeepEqual(r.Verdict, judged) || !strings.Contains(text, judged.Summary) {
			t.Errorf("%s: the verdict is %+v, and from the JSON %+v", flags, r.Verdict, judged)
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
		"backlog --backlog 2MiB", "pull --backlog 1MiB", "keys --backlog 1MiB --keys 3 --topics 3",
		"tail --topics 5 --queues 2 --producers 4 --inflight 4",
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

func TestBenchFindsTheHighestRateForAP99(t *testing.T) {
	t.Parallel()
	r, text := bench(t, "--layer engine --inflight 4 --max-p99 1m --duration 20ms --repeats 1")
	h := r.Verdict.HighestRate
	if h == nil || h.Rate == 0 || r.Goal.MaxP99 != 60_000 || r.Results[0].Rate != 0 || !strings.Contains(text, h.Summary) {
		t.Fatalf("got %s", text)
	}
	for i, x := range r.Results[1:] {
		if x.Rate <= r.Results[i].Rate || len(x.ConditionsByRun) != 1 || x.Rate > h.Rate && x.Unsent == 0 {
			t.Errorf("%+v in %s", x, text)
		}
	}
}

func TestBenchFlushRecommendsFlagsThatServeTakes(t *testing.T) {
	t.Parallel()
	r, text := bench(t, "flush --rate 200 --max-p99 1ns --max-loss 4 --duration 10ms --repeats 1 --size 200 --io pagecache --flush-interval 10ms")
	c := r.Verdict.Recommendation
	if len(r.Results) != 5 || r.Goal.MaxLossMessages != 4 || c.Outcome != report.Misses || !strings.Contains(text, "uringmq serve --flush sync --io pagecache\n") {
		t.Fatalf("got %s", text)
	}
	for i, p := range r.Policies {
		if x := r.Results[i]; x.Rate != 200 || (x.PeakUnsyncedMessages > 0) != (p.IntervalMillis > 0) {
			t.Errorf("%+v", x)
		}
		must(t, serveCommand().ParseFlags(strings.Fields(p.ServeFlags+" --io "+c.Backend)))
	}
}

func TestABoundOnLossIsMessagesOrATime(t *testing.T) {
	for text, want := range map[string]report.Goal{
		"0": {}, "500": {MaxLossMessages: 500}, "20k": {MaxLossMessages: 20_000}, "1M": {MaxLossMessages: 1e6}, "1m": {MaxLossMillis: 60_000}, "1.5ms": {MaxLossMillis: 1.5},
	} {
		got := report.Goal{MaxLossMessages: 7}
		if err := (lossFlag{&got}).Set(text); err != nil || got != want {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestBenchCompareGivesEachBuildItsTurns(t *testing.T) {
	t.Parallel()
	const small = "bench compare uringmq uringmq --duration 40ms --segment-size 8MiB --backlog 2MiB --read-back --json - "
	for flags, rounds := range map[string]int{"--loads sync-1,sync-e2e --rounds 2": 2, "--loads catch-up --rounds 1 --tls": 1} {
		dir := t.TempDir()
		compare := exec.Command("uringmq", append(strings.Fields(small+flags), "--dir", dir, "--b-flags", "--io pagecache")...)
		var turns strings.Builder
		compare.Stderr = &turns
		text, err := compare.Output()
		if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Fatalf("%s: %v, and left %v: %s", flags, err, left, &turns)
		}
		var r report.Report
		must(t, json.Unmarshal(text, &r))
		order := strings.Join(regexp.MustCompile(`\b[AB]\b`).FindAllString(turns.String(), -1), "")
		if len(r.Comparison.Loads) != rounds || order != map[int]string{1: "AB", 2: "ABBAABBA"}[rounds] {
			t.Errorf("%s: turns %s, and %s", flags, order, text)
		}
		for _, l := range r.Comparison.Loads {
			if len(l.A) != rounds || len(l.B) != rounds || (len(l.Device) == rounds) == (l.Name == "sync-e2e") ||
				l.Gains["msgs_per_sec"].Min <= 0 || l.Gains["msgs_per_cpu_sec"].Min <= 0 || l.Gains["p99_ms"].Min <= 0 {
				t.Errorf("%s: %+v", flags, l)
			}
		}
	}
}

func TestBenchCompareSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"./missing uringmq":                   "./missing",
		"uringmq uringmq --loads nope":        "sync-conns",
		"uringmq uringmq --rounds 0":          "--rounds is 0",
		"uringmq uringmq --segment-size 1MiB": "at least 8MiB",
		"uringmq uringmq --max-disk 1MiB":     "needs --max-disk",
		"uringmq uringmq --b-flags=--nonsense --segment-size 8MiB --loads sync-1": "sync-1: B (",
	} {
		dir := t.TempDir()
		text, err := exec.Command("uringmq", append(strings.Fields("bench compare "+args), "--dir", dir)...).CombinedOutput()
		if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 || !strings.Contains(string(text), want) {
			t.Errorf("%s: %v, and left %v: %s", args, err, left, text)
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
