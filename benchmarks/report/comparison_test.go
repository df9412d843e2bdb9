package report

import (
	"strings"
	"testing"

	"github.com/uringmq/uringmq/benchmarks/loads"
)

func TestGainsAreTakenRoundByRound(t *testing.T) {
	turn := func(rate, p99 float64) Turn { return Turn{MessagesPerSec: rate, Latency: Latency{P99: p99, Max: p99}} }
	r := Report{Comparison: &Comparison{}}
	r.Comparison.Add(LoadComparison{A: []Turn{turn(100, 8), turn(300, 2)}, B: []Turn{turn(200, 2), turn(300, 1)}, Device: Runs{400, 300}})
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	want := "msg/s 200 250 1.50 1.00 to 2.00 within the noise p99 ms 5.00 1.50 3.00 2.00 to 4.00 within the noise " +
		"worst ms 8.00 2.00 3.00 2.00 to 4.00 within the noise of the device's 350 62% 75% 300 to 400"
	if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
		t.Errorf("got %s", &text)
	}
}

func TestALoadsKindSaysWhoseFiguresCount(t *testing.T) {
	r := Result{Messages: 10, MessagesPerSec: 5, Latency: Latency{P99: 1}, Consumed: 40, ConsumedPerSec: 20, ReadLatency: Latency{P99: 2}, CPUMicros: 1e6}
	for kind, want := range map[loads.Kind][3]float64{loads.Send: {5, 1, 1}, loads.Tail: {5, 1, 2}, loads.CatchUp: {20, 4, 1}} {
		if got := NewTurn(kind, r); [3]float64{got.MessagesPerSec, got.MessagesPerCPUSecond, got.P99} != want {
			t.Errorf("%s: %+v", kind, got)
		}
	}
}
