package report

import (
	"fmt"
	"slices"
	"strings"
)

// Conclude says in plain sentences what a sweep shows. Durable is the policy that
// the others are held against, and unsafe the one that people would leave it for.
func (r *Report) Conclude(durable, unsafe string) {
	say := func(format string, figures ...string) {
		if !slices.Contains(figures, "") {
			for _, figure := range figures {
				format = strings.Replace(format, "%s", figure, 1)
			}
			r.Conclusions = append(r.Conclusions, format)
		}
	}
	same := func(*Settings) {}
	say("Group commit against a sync per message: %s.", r.atEachLoad(durable, same, "each", same))
	for _, p := range r.Policies {
		switch {
		case strings.HasPrefix(p.Name, durable+" "):
			say("Waiting to gather a batch (%s against %s): %s.", p.Name, durable, r.atEachLoad(p.Name, same, durable, same))
		case p.Name == unsafe || p.Name == "memory":
			say("Giving up durability (%s against %s): %s. The price was %s acknowledged messages at a power cut, and %s at a kill -9.",
				p.Name, durable, r.atEachLoad(p.Name, same, durable, same), p.PowerCut.lost(), p.Kill.lost())
		}
	}
	tail := func(s *Settings) { s.Workload = "tail" }
	say("With a consumer at the tail, whose reads bring the syncs forward (%s against %s): %s.", unsafe, durable, r.atEachLoad(unsafe, tail, durable, tail))
	backend := func(name string) func(*Settings) { return func(s *Settings) { s.Backend = name } }
	say("io_uring against plain O_DIRECT calls, under %s: %s.", durable, r.atEachLoad(durable, backend("uring"), durable, backend("direct")))
	say("O_DIRECT against the page cache, under %s: %s.", durable, r.atEachLoad(durable, backend("direct"), durable, backend("pagecache")))
	say("Reused segments against fresh ones, under %s: %s.", durable, r.atEachLoad(durable, func(s *Settings) { s.Reused = true }, durable, same))
	for _, x := range r.Results {
		if x.Compression != r.base().Compression && x.Compression != "" {
			with := func(codec string) func(*Settings) {
				return func(s *Settings) { s.Payload, s.Compression = x.Payload, codec }
			}
			say("Compression with %s against none, under %s with %s bodies: %s. It wrote %s bytes for each byte of body.",
				x.Compression, durable, x.Payload, r.atEachLoad(durable, with(x.Compression), durable, with("")), figure(x.WrittenPerPayloadByte))
		}
	}
	if r.Goal.Rate > 0 {
		say("These are ratios of p99, so below 1 is better. %s", tieRule)
	} else {
		say("These are ratios of rates. %s", tieRule)
	}
	if len(r.Results[0].RateByRun) == 1 {
		say(singleRuns)
	}
}

// atEachLoad compares two cases wherever both were measured.
func (r *Report) atEachLoad(policy string, change func(*Settings), basePolicy string, changeBase func(*Settings)) string {
	var parts []string
	for _, load := range r.loads() {
		x := r.find(policy, func(s *Settings) { change(s); s.InFlight = load })
		base := r.find(basePolicy, func(s *Settings) { changeBase(s); s.InFlight = load })
		switch {
		case x == nil || base == nil:
		case x.Rate > 0:
			parts = append(parts, fmt.Sprintf("%s at %s msg/s", x.P99ByRun.against(base.P99ByRun), count(x.Rate)))
		default:
			parts = append(parts, fmt.Sprintf("%s with %s in flight", x.RateByRun.against(base.RateByRun), count(load)))
		}
	}
	return join(parts)
}
