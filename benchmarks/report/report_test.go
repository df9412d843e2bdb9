package report

import (
	"encoding/csv"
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

func TestDifferencesInsideTheNoiseAreTies(t *testing.T) {
	base := Runs{95, 100, 130}
	for want, runs := range map[string][]Runs{
		"a tie": {{125, 200, 210}, {91, 92, 93}, {50, 60, 95}},
		"2×":    {{131, 200, 210}}, "0.5×": {{50}}, "31×": {{3100}},
	} {
		for _, r := range runs {
			if got := r.against(base); got != want {
				t.Errorf("%v: got %s, want %s", r, got, want)
			}
		}
	}
}

func TestConclusionsSpeakOnlyOfWhatWasMeasured(t *testing.T) {
	at := func(policy, backend string, inFlight int, rates ...float64) Result {
		return resultOf(Settings{Workload: "send", Policy: policy, Backend: backend, InFlight: inFlight}, rates...)
	}
	r := Report{
		Results: []Result{
			at("sync", "uring", 1, 100), at("sync", "uring", 64, 900, 1000, 1200), at("async 1s", "uring", 1, 300), at("async 1s", "uring", 64, 1150),
			at("sync", "direct", 64, 500),
		},
		Policies: []Policy{{Name: "sync"}, {Name: "async 1s", PowerCut: Loss{Acknowledged: 9000, Lost: 1234}}},
	}
	r.Conclude("sync", "async 1s")
	want := []string{
		"Giving up durability (async 1s against sync): 3× with 1 in flight, a tie with 64 in flight. The price was 1,234 acknowledged messages at a power cut, and 0 at a kill -9.",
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
