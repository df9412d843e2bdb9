package main

import (
	"io"
	"strings"
	"testing"
)

func TestSeries(t *testing.T) {
	for _, c := range []struct {
		runs           []float64
		median, spread float64
	}{
		{[]float64{7}, 7, 0},
		{[]float64{30, 10}, 20, 0.5},
		{[]float64{130, 80, 100}, 100, 0.25},
	} {
		s := seriesOf(c.runs, func(x float64) float64 { return x })
		if s.median() != c.median || s.spread() != c.spread {
			t.Errorf("%v: median %v and spread %v, want %v and %v", c.runs, s.median(), s.spread(), c.median, c.spread)
		}
	}
}

func TestFigure(t *testing.T) {
	for x, want := range map[float64]string{0: "", 0.012345: "0.0123", 2.5: "2.5", 999.6: "1,000", 44_349: "44,300", 1_234_567: "1,230,000"} {
		if got := figure(x); got != want {
			t.Errorf("figure(%v) = %q, want %q", x, got, want)
		}
	}
}

func TestMarkdown(t *testing.T) {
	o, err := parseOptions([]string{"--loads", "sync-1,sync-1024,pull-backlog,sync-e2e"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	r := newReport(o)
	for _, rate := range []float64{220_000, 180_000, 200_000} {
		r.add("uringmq", "sync-1024", sample{Rate: rate, latency: latency{P99: 8}, ServerCPU: 4, PeakMemory: 100 << 20})
	}
	r.add("rocketmq", "sync-1024", sample{Rate: 40_000, latency: latency{P99: 42}, ServerCPU: 40, PeakMemory: 1500 << 20, Errors: 3})
	r.add("uringmq", "sync-1", sample{Rate: 3000})
	r.add("uringmq", "pull-backlog", sample{Rate: 500_000})
	r.add("rocketmq", "pull-backlog", sample{Rate: 1})
	r.add("uringmq", "sync-e2e", sample{Rate: 5000, latency: latency{P99: 3}})
	r.Failed["rocketmq"] = "pull-backlog"
	r.addFio(smallDurableWrites, fresh, diskSample{BytesPerSec: 4000 * 4096, IOPS: 4000})
	r.addFio(durableWrites, fresh, diskSample{BytesPerSec: 250_000 * 1224, IOPS: 292})
	r.addFio(durableWrites, written, diskSample{BytesPerSec: 400_000 * 1224, IOPS: 467})
	r.addFio(sequentialReads, written, diskSample{BytesPerSec: 1_000_000 * 1224, IOPS: 1167})

	text := r.markdown()
	for _, want := range []string{
		"| Load | uringmq | RocketMQ 5.3.3 | fio's limit, fresh file | fio's limit, written file |\n|---|---|---|---|---|\n" +
			"| `sync-1` | 3,000 |  | 4,000 |  |\n" +
			"| `sync-1024` | 200,000 ±10% | 40,000 (3 errors) | 250,000 | 400,000 |\n" +
			"| `sync-e2e` | 5,000 |  |  |  |\n" +
			"| `pull-backlog` | 500,000 | failed |  | 1,000,000 |\n",
		"| `sync-1` |  | 75% |\n| `sync-1024` | 5× | 80% |\n| `pull-backlog` |  | 50% |\n",
		"| `sync-1024` | 8 | 42 |\n| `sync-e2e` | 3 |  |\n",
		"| `sync-1024` | 250,000 | 25,000 |\n",
		"| `sync-1024` | 100 | 1,500 |\n",
		"| fresh | 306 | 292 |\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("missing:\n%s\nin:\n%s", want, text)
		}
	}
	if strings.Contains(text, "Kafka "+kafkaVersion) || strings.Contains(text, "reused") || strings.Contains(text, "slave") {
		t.Errorf("a peer without runs is shown:\n%s", text)
	}
}
