package report

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/uringmq/uringmq/flush"
)

// FewRequests is the number below which a run's p99 is its slowest request.
const FewRequests = 100

// reasons say what the chosen candidate did, and why the others that a reader would think of lost.
func (g Goal) reasons(c candidate, outcome Outcome, all []candidate) []string {
	did := fmt.Sprintf("It took %s msg/s, with a p99 of %s.", count(c.MessagesPerSec), c.p99Text())
	if !c.keeps(g.MaxP99) {
		did = "In its runs " + c.missText(g.MaxP99) + "."
	}
	lines := slices.Concat([]string{did, c.latenessText(g.MaxP99), c.lossText(), g.againstDefault(c, all[0])}, g.againstBackends(c, all), []string{g.alternative(c, outcome, all)})
	if outcome == Borderline {
		lines = append(lines, "A longer --duration and more --repeats would settle it.")
	}
	if g.MaxP99 > 0 && c.Messages < FewRequests {
		lines = append(lines, fmt.Sprintf("A run had only %s, so its p99 is its slowest: raise --duration.", messages(c.Messages)))
	}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

func (c candidate) lossText() string {
	if c.isDurable() {
		return "A power cut loses nothing that was acknowledged."
	}
	text := fmt.Sprintf("A power cut may lose the last %[2]s ms of messages; the most at risk in these runs was %[1]s. A stalled disk makes that more.", messages(c.lossMessages), figure(c.lossMillis))
	if c.Flush == string(flush.Memory) {
		text += " A kill -9 loses messages too."
	}
	return text
}

func (g Goal) againstDefault(c, usual candidate) string {
	switch {
	case c.Policy == usual.Policy:
		return ""
	case !usual.keeps(g.MaxP99):
		return fmt.Sprintf("Under the default, %s, %s.", usual, usual.missText(g.MaxP99))
	default:
		return fmt.Sprintf("Against the default, %s: %s.", usual, g.comparison(c, usual))
	}
}

// comparison is by the figure that the goal leaves open.
func (g Goal) comparison(c, other candidate) string {
	if g.Rate > 0 && c.keptUp() && other.keptUp() {
		return "in p99, " + c.P99ByRun.against(other.P99ByRun)
	}
	return "in rate, " + c.RateByRun.against(other.RateByRun)
}

// againstBackends adds the CPU, in which backends often differ where the device makes their rates tie.
func (g Goal) againstBackends(c candidate, all []candidate) (lines []string) {
	for _, other := range all {
		if other.Policy != c.Policy || other.Backend == c.Backend {
			continue
		}
		line := fmt.Sprintf("Against the backend %s: %s", other.Backend, g.comparison(c, other))
		if mine, theirs := c.cpuByRun(), other.cpuByRun(); mine != nil && theirs != nil {
			line += "; in CPU for a message, " + mine.against(theirs)
		}
		lines = append(lines, line+".")
	}
	return lines
}

// cpuByRun is in proportion to the subject's CPU time for a message. It is nil if that is unknown.
func (x *Result) cpuByRun() (runs Runs) {
	for i, c := range x.ConditionsByRun {
		if c.SubjectCPU == 0 {
			return nil
		}
		runs = append(runs, c.SubjectCPU/x.RateByRun[i])
	}
	return runs
}

// alternative says what would meet the rest of the goal, or go faster, if more could be lost.
func (g Goal) alternative(c candidate, outcome Outcome, all []candidate) string {
	others := those(all, func(other candidate) bool {
		switch {
		case other.Result == c.Result || !other.keeps(g.MaxP99):
			return false
		case outcome == Meets:
			return g.Rate == 0 && other.RateByRun.exceeds(c.RateByRun)
		default:
			return true
		}
	})
	if len(others) == 0 {
		return ""
	}
	other := others[0]
	did := fmt.Sprintf("kept up with a p99 of %s", other.p99Text())
	if outcome == Meets {
		did = fmt.Sprintf("had %s its rate", other.RateByRun.against(c.RateByRun))
	}
	if g.allowsLossOf(other) {
		return fmt.Sprintf("The policy %s met the bounds in every run, with a p99 of %s, but differs by less than the noise.", other, other.p99Text())
	}
	return fmt.Sprintf("The policy %s %s, but may lose the last %s ms, or %s: see --max-loss.", other, did, figure(other.lossMillis), messages(other.lossMessages))
}

func messages(n int64) string { return count(n) + " " + english.PluralWord(int(n), "message", "") }
