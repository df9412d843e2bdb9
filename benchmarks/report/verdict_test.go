package report

import (
	"slices"
	"strings"
	"testing"
)

// recorded reads the JSON of a real run on a host with two CPUs, without its verdict and its series.
func recorded(t *testing.T, name string) *Report {
	r, err := Read("testdata/" + name + ".json")
	must(t, err)
	return r
}

// inEachRun changes the conditions of all runs.
func inEachRun(change func(*Conditions)) func(*Report) {
	return func(r *Report) {
		for _, x := range r.Results {
			for i := range x.ConditionsByRun {
				change(&x.ConditionsByRun[i])
			}
		}
	}
}

func expectWords(t *testing.T, v *Verdict, words ...string) {
	t.Helper()
	text := strings.Join(v.sentences(), "\n")
	for _, want := range words {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in%s", want, text)
		}
	}
}

func TestTheVerdictNamesTheCause(t *testing.T) {
	hideIOLimit := inEachRun(func(c *Conditions) { c.IOLimit, c.IOLimitUsed = "", 0 })
	asTarget := func(r *Report) {
		r.Results = r.Results[len(r.Results)-1:]
		r.Results[0].Layer = targetLayer
		inEachRun(func(c *Conditions) {
			c.OtherCPU, c.SubjectCPU, c.SubjectThread, c.DiskBusy = c.OtherCPU+c.SubjectCPU, 0, 0, 0
		})(r)
	}
	for _, c := range []struct {
		name, file string
		change     func(*Report)
		want       Limit
		words      string
	}{
		{"a quiet host with a fast disk", "quiet", nil, CPU, "more or faster cores"},
		{"a throttled device", "throttled", nil, IOLimit, "throttled to 20.0 MB/s of writes"},
		{"a CPU quota", "quota", nil, CPUQuota, "quota of 0.5 CPUs ran out in 100%"},
		{"a busy neighbour", "neighbour", nil, OtherProcesses, "of the CPUs' time"},
		{"a neighbour on the disk", "disk-neighbour", nil, OtherProcesses, "on the same disk"},
		{"one in flight", "lone", nil, SyncLatency, "keep more in flight"},
		{"passing disturbances", "passing", nil, Unclear, "other processes in 1 of 3, the hypervisor in 1 of 3"},

		{"a device that is throttled out of sight", "throttled", hideIOLimit, DeviceBandwidth, "faster disk"},
		{"a device with slow syncs", "throttled", func(r *Report) { hideIOLimit(r); r.Host.SyncP50Millis, r.Host.CPUBusy = 40, 0 }, SyncLatency, "40.0 ms (poor)"},
		{"a throttled device beside a neighbour", "throttled", inEachRun(func(c *Conditions) { c.OtherCPU, c.IdleCPU, c.WaitingThreads = 0.9, 0, 1 }), IOLimit, ""},
		{"a quota that is out of sight", "quota", func(r *Report) {
			r.Host.CPULimit = 0
			inEachRun(func(c *Conditions) { c.ThrottledPeriods = 0 })(r)
		}, CPUQuota, "out of sight"},
		{"limits that are not reached", "quiet", func(r *Report) {
			r.Host.CPULimit = 1.9
			inEachRun(func(c *Conditions) { c.ThrottledPeriods, c.IOLimit, c.IOLimitUsed = 0.05, "wiops=9000", 0.3 })(r)
		}, CPU, "30% of its limit of 9,000 writes a second"},
		{"a neighbour that only fills idle time", "lone", inEachRun(func(c *Conditions) { c.OtherCPU, c.IdleCPU, c.WaitingThreads = 0.7, 0, 0.05 }), SyncLatency, ""},
		{"steal", "quiet", inEachRun(func(c *Conditions) { c.StealCPU, c.IdleCPU = 0.3, 0.05 }), Steal, "withheld 30%"},
		{"a costly generator", "quiet", inEachRun(func(c *Conditions) { c.SubjectCPU, c.GeneratorCPU, c.IdleCPU = 0.3, 0.6, 0.05 }), Generator, "--target"},
		{"one busy thread among many cores", "quiet", inEachRun(func(c *Conditions) {
			c.SubjectCPU, c.GeneratorCPU, c.IdleCPU, c.SubjectThread = 0.05, 0.04, 0.9, 0.97
		}), CPU, "one of its threads ran 97%"},
		{"nothing busy", "quiet", inEachRun(func(c *Conditions) { c.SubjectCPU, c.GeneratorCPU, c.IdleCPU = 0.1, 0.1, 0.8 }), InFlight, "--inflight"},
		{"a target on this host, which is no neighbour", "quiet", asTarget, Target, "that broker's host"},
		{"a sandbox without counters", "quiet", inEachRun(func(c *Conditions) { *c = Conditions{Seconds: c.Seconds} }), Unclear, "does not show"},
		{"a short run", "quota", inEachRun(func(c *Conditions) { c.Seconds = 0.05 }), Unclear, "so short a run"},
		{"one disturbed run", "quiet", func(r *Report) { r.topResult().ConditionsByRun[0].StealCPU = 0.4 }, CPU, "the CPU in 2 of 3, the hypervisor in 1 of 3"},
		{"a disturbed layer", "quiet", func(r *Report) { r.Results[1].ConditionsByRun[0].ThrottledPeriods = 1 }, CPU, "a cgroup's CPU quota in 1 of 9"},
		{"a rate that was kept", "flush", nil, OfferedRate, "kept up with the 20,000 msg/s"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := recorded(t, c.file)
			if c.change != nil {
				c.change(r)
			}
			v := r.Judge()
			if v.Limit != c.want {
				t.Errorf("got %s: %s", v.Limit, v.Summary)
			}
			expectWords(t, v, c.words)
		})
	}
}

func TestTheHighestRateKeptTheBoundInEveryRun(t *testing.T) {
	for _, c := range []struct {
		maxP99, rate float64
		words        string
	}{
		{10, 140_000, "within the bound in 2 of 3 runs. The two rates' p99 differ by less than the noise"},
		{1000, 430_000, "At 570,000 msg/s it fell behind"},
		{0.1, 0, "The closest was 9,000 msg/s"},
	} {
		r := recorded(t, "search")
		r.Goal.MaxP99 = c.maxP99
		v := r.Judge()
		if v.HighestRate.Rate != c.rate || v.HighestRate.P99 > c.maxP99 {
			t.Errorf("for %g ms: %+v", c.maxP99, v.HighestRate)
		}
		expectWords(t, v, c.words)
	}
	r := recorded(t, "search")
	r.Results[1].P99ByRun = Runs{11, 12, 13}
	expectWords(t, r.Judge(), "is 140,000 msg/s", "A lower rate does not assure it: at 9,000 msg/s p99 was 11.0 to 13.0 ms")
}

func TestTheRecommendation(t *testing.T) {
	const usual, async = "--flush sync --io uring", "--flush async --flush-interval 10ms --io uring"
	fast, slow := Runs{0.30, 0.31, 0.32}, Runs{3.0, 3.1, 3.2}
	for _, c := range []struct {
		name string
		goal Goal
		// The cases that these do not name have a slow p99, and the rate that was recorded.
		p99, rates   map[string]Runs
		outcome      Outcome
		flags, words string
	}{
		{"no bounds", Goal{}, nil, nil, Meets, usual, "loses nothing"},
		{"no risk for latency beyond the bound", Goal{MaxP99: 5, MaxLossMillis: 1000}, map[string]Runs{"async 10ms on uring": fast}, nil, Meets, usual, ""},
		{"a better backend", Goal{MaxP99: 5}, map[string]Runs{"sync on pagecache": fast}, nil, Meets, "--flush sync --io pagecache", "Against the backend uring: in p99, 0.1×"},
		{"a backend that is better within the noise", Goal{MaxP99: 5}, map[string]Runs{"sync on pagecache": {0.5, 1, 2.9}}, nil, Meets, usual, "too noisy to tell"},
		{"the least risk that meets the bound", Goal{MaxP99: 1, MaxLossMillis: 1000},
			map[string]Runs{"async 10ms on uring": {0.8, 0.8, 0.9}, "async 200ms on uring": fast, "memory on uring": fast}, nil, Meets, async, "Under the default, sync on uring, p99 was 3.00 to 3.20 ms"},
		{"a loss in messages", Goal{MaxP99: 1, MaxLossMessages: 500}, map[string]Runs{"async 10ms on uring": fast}, nil, Meets, async, "368 messages"},
		{"too many messages", Goal{MaxP99: 1, MaxLossMessages: 300}, map[string]Runs{"async 10ms on uring": fast}, nil, Misses, usual, "368 messages: see --max-loss"},
		{"a time that leaves none for the sync", Goal{MaxP99: 1, MaxLossMillis: 10}, map[string]Runs{"async 10ms on uring": fast}, nil, Misses, usual, "No policy meets"},
		{"nothing may be lost by default", Goal{MaxP99: 1}, map[string]Runs{"async 10ms on uring": fast}, nil, Misses, usual, "nothing lost"},
		{"the closest", Goal{MaxP99: 0.1, MaxLossMillis: 50}, map[string]Runs{"async 10ms on uring": fast, "memory on uring": {0.2, 0.2, 0.2}}, nil, Misses, async, "The closest is async 10ms on uring"},
		{"no risk for a miss within the noise", Goal{MaxP99: 1, MaxLossMillis: 50},
			map[string]Runs{"sync on uring": {0.8, 0.9, 1.1}, "async 10ms on uring": {0.7, 0.8, 0.9}}, nil, Borderline, usual, "async 10ms on uring met the bounds in every run"},
		{"only memory", Goal{MaxP99: 1, MaxLossMillis: 1000}, map[string]Runs{"memory on uring": fast}, nil, Meets, "--flush memory --flush-interval 200ms --io uring", "kill -9 loses"},
		{"a policy that falls behind", Goal{MaxP99: 1}, map[string]Runs{"each on uring": fast}, nil, Misses, usual, ""},
		{"the fastest durable one", Goal{}, nil, map[string]Runs{"async 10ms on uring": {59e3, 60e3, 61e3}}, Meets, usual, "async 10ms on uring had 3× its rate"},
		{"the fastest within the loss", Goal{MaxLossMillis: 50}, nil,
			map[string]Runs{"async 10ms on uring": {59e3, 60e3, 61e3}, "memory on uring": {89e3, 90e3, 91e3}}, Meets, async, "in rate, 3×"},
		{"faster within the noise", Goal{MaxLossMillis: 50}, nil, map[string]Runs{"async 10ms on uring": {21e3, 60e3, 200e3}}, Meets, usual, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := recorded(t, "flush")
			if c.rates == nil {
				c.goal.Rate = r.Goal.Rate
			}
			r.Goal = c.goal
			for _, x := range r.candidates() {
				x.P99ByRun = slow
				if runs, ok := c.p99[x.String()]; ok {
					x.P99ByRun = runs
				}
				if runs, ok := c.rates[x.String()]; ok {
					x.RateByRun = runs
				}
			}
			v := r.Judge()
			if got := v.Recommendation; got.Outcome != c.outcome || got.ServeFlags != c.flags {
				t.Errorf("got %+v", got)
			}
			expectWords(t, v, c.words)
		})
	}
}

func TestTheVerdictOpensThePageAndEndsTheText(t *testing.T) {
	for name, chart := range map[string]string{"search": "Latency against rate", "flush": "p99 by policy and backend"} {
		r := recorded(t, name)
		r.Verdict = r.Judge()
		var page, text strings.Builder
		must(t, r.WriteHTML(&page))
		must(t, r.WriteText(&text))
		var places []int
		for _, part := range []string{"<h1>", "<h2>Verdict", "Cgroup: no throttling", "<table", chart} {
			places = append(places, strings.Index(page.String(), part))
		}
		if places[0] < 0 || !slices.IsSorted(places) || !strings.HasSuffix(text.String(), strings.Join(r.Verdict.sentences(), "\n")+"\n") {
			t.Errorf("%s: the parts of the page are at %v, and the text is %s", name, places, &text)
		}
	}
}
