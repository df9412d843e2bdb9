package console

import (
	"testing"
	"time"
)

func TestTheHistoryKeepsTheNewestSamples(t *testing.T) {
	h := newHistory(t.TempDir())
	has := func(after, first int64, count int) {
		t.Helper()
		got := h.after(after)
		if len(got) != count || count > 0 && (got[0].Time != first || got[count-1].Time != first+int64(count)-1) {
			t.Errorf("after %d come %d samples, want %d from %d on", after, len(got), count, first)
		}
	}
	has(0, 0, 0)
	for at := range int64(1000) {
		h.add(sample{Time: at + 1})
	}
	has(0, 401, maxSamples)
	has(997, 998, 3)
	has(1000, 0, 0)
	h.add(sample{Time: 50}) // The clock was set back.
	has(1000, 50, 1)
}

func TestCommitTimesAreThoseOfOneSample(t *testing.T) {
	c := newCommitTimes()
	for micros := range 100 {
		c.observe(time.Duration(micros+1) * time.Microsecond)
	}
	if got := c.take(); *got != (latency{50, 99}) {
		t.Errorf("got %v", got)
	}
	c.observe(time.Hour)
	if got := c.take(); got.P50 < longestCommit.Microseconds() {
		t.Errorf("a very long commit counts as %v", got)
	}
	if got := c.take(); got != nil {
		t.Errorf("an idle second has %v", got)
	}
}
