package report

import (
	"encoding/csv"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

func resultOf(s Settings, rates ...float64) Result {
	var runs []Result
	for _, rate := range rates {
		latency := Latency{P50: 1, P99: 1000 / rate}
		runs = append(runs, Result{Settings: s, MessagesPerSec: rate, Latency: latency, Errors: 1, Series: []Second{{MessagesPerSec: rate, Latency: latency}}})
	}
	return Median(runs)
}

func TestTheMedianRunStandsForAllButLosesNoError(t *testing.T) {
	m := resultOf(Settings{}, 500, 100, 200)
	if m.MessagesPerSec != 200 || m.P99 != 5 || m.Errors != 3 || m.RateByRun.spread() != "±100%" || len(m.Series) != 3 || m.Series[2].Run != 2 {
		t.Errorf("%+v", m)
	}
}

func TestARatioIsNoMoreExactThanTheNoiseAllows(t *testing.T) {
	steady := Runs{95, 100, 105}
	for _, c := range []struct {
		runs, base Runs
		want       string
	}{
		{Runs{190, 200, 210}, steady, "2×"},
		{Runs{48, 50, 52}, steady, "0.5×"},
		{Runs{3000, 3100, 3200}, steady, "31×"},
		{Runs{200, 200, 200}, Runs{100, 100, 100}, "2×"},
		{Runs{106, 107, 108}, Runs{100, 100, 100}, "a tie"},
		{Runs{100, 120, 125}, steady, "a tie"},
		{Runs{100, 200, 210}, steady, "too noisy to tell"},
		{Runs{110, 150, 400}, steady, "too noisy to tell"},      // apart, as three runs often are by chance
		{Runs{20_000, 41_400, 311_000}, steady, "at least 19×"}, // ±351%, and 414× by the medians
		{steady, Runs{20_000, 41_400, 311_000}, "at most 0.054×"},
		{Runs{20, 100, 500}, steady, "too noisy to tell"},
		{Runs{130, 170, 200}, Runs{99, 100, 101}, "too noisy to tell"},
		{Runs{140, 180, 210}, Runs{99, 100, 101}, "more than 1×"},
		{Runs{200}, steady, "noise unknown"},
		{Runs{102}, Runs{100}, "a tie"},
	} {
		if got := c.runs.against(c.base); got != c.want {
			t.Errorf("%v against %v: got %s, want %s", c.runs, c.base, got, c.want)
		}
	}
}

func TestNoiseAloneSeldomMakesADifference(t *testing.T) {
	const pairs = 2000
	random := rand.New(rand.NewPCG(1, 1))
	for _, noise := range []float64{0.05, 0.3, 1.5} {
		draw := func() (runs Runs) {
			for range 3 {
				runs = append(runs, math.Exp(noise*random.NormFloat64()))
			}
			return runs
		}
		var unpaired, paired int
		for range pairs {
			a, b := draw(), draw()
			if strings.HasSuffix(a.against(b), "×") {
				unpaired++
			}
			if !a.over(b).withinNoise() {
				paired++
			}
		}
		if unpaired > pairs*5/100 || paired > pairs*6/100 {
			t.Errorf("with noise of %g, %d and %d of %d equal pairs differed", noise, unpaired, paired, pairs)
		}
	}
	if (Runs{1.21, 1.29, 1.38}).withinNoise() {
		t.Error("a steady gain must count")
	}
}

func TestConclusionsSpeakOnlyOfWhatWasMeasured(t *testing.T) {
	at := func(policy, backend string, inFlight int, rates ...float64) Result {
		return resultOf(Settings{Workload: "send", Policy: policy, Backend: backend, InFlight: inFlight}, rates...)
	}
	r := Report{
		Results: []Result{
			at("sync", "uring", 1, 100), at("sync", "uring", 64, 950, 1000, 1100), at("async 1s", "uring", 1, 300), at("async 1s", "uring", 64, 1050, 1150, 1200),
			at("sync", "direct", 64, 490, 500, 510),
		},
		Policies: []Policy{{Name: "sync"}, {Name: "async 1s", PowerCut: Loss{Acknowledged: 9000, Lost: 1234}}},
	}
	r.Conclude("sync", "async 1s")
	want := []string{
		"Giving up durability (async 1s against sync): noise unknown with 1 in flight, a tie with 64 in flight. The price was 1,234 acknowledged messages at a power cut, and 0 at a kill -9.",
		"io_uring against plain O_DIRECT calls, under sync: 2× with 64 in flight.",
		"These are ratios of rates. " + tieRule, singleRuns,
	}
	if got := strings.Join(r.Conclusions, "\n"); got != strings.Join(want, "\n") {
		t.Error(got)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const name = "lines of <script>\x1b[2J,\"x\"\n"
	r := Report{Results: []Result{resultOf(Settings{Layer: "engine", Payload: name}, 10, 20)}}
	var text, page, sheet strings.Builder
	must(t, r.WriteText(&text))
	must(t, r.WriteHTML(&page))
	must(t, r.WriteCSV(&sheet))
	rows, err := csv.NewReader(strings.NewReader(sheet.String())).ReadAll()
	must(t, err)
	if strings.Contains(text.String(), "\x1b") || strings.Contains(page.String(), "<script") || !strings.Contains(page.String(), "&lt;script") ||
		len(rows) != 4 || rows[3][slices.Index(rows[0], "payload")] != `lines of <script>\u001b[2J,"x"\u000a` {
		t.Errorf("%q, %q", &text, rows)
	}
}

func TestDiffPairsResultsAcrossBackendsAndEncodings(t *testing.T) {
	a := &Report{Build: "v1", Results: []Result{
		resultOf(Settings{Layer: "engine", Backend: "uring"}, 99, 100, 101), resultOf(Settings{Layer: "broker", Backend: "uring"}, 50),
	}}
	var saved, diff strings.Builder
	must(t, (&Report{Build: "v2", Results: []Result{resultOf(Settings{Layer: "engine", Backend: "direct"}, 199, 200, 201)}}).WriteJSON(&saved))
	asPowerShellSaves, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(saved.String(), "\n", "\r\n"))
	must(t, err)
	path := filepath.Join(t.TempDir(), "b.json")
	must(t, os.WriteFile(path, []byte(asPowerShellSaves), 0o600))
	b, err := Read(path)
	must(t, err)
	must(t, WriteDiff(&diff, a, b))
	for _, want := range []string{"build v1 v2", "backend uring direct", "engine 100 200 2× 10.0 5.00 0.5×", "same settings: 1 result", "In B, engine had 3 errors and 0 lost."} {
		if !strings.Contains(strings.Join(strings.Fields(diff.String()), " "), want) {
			t.Errorf("no %q in %s", want, &diff)
		}
	}
}
