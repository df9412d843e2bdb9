package stats

import (
	"math"
	"testing"
	"time"
)

func TestRatesFollowTheirWindows(t *testing.T) {
	var board Registry
	now := time.Date(2030, 1, 1, 23, 0, 0, 0, time.Local)
	run := func(span time.Duration, perSecond int) (dropped bool) {
		for end := now.Add(span); now.Before(end); {
			now = now.Add(time.Second)
			if perSecond > 0 {
				board.Puts.Count(perSecond, 0)
			}
			dropped = board.Sample(now) || dropped
		}
		return dropped
	}
	expect := func(rates ...float64) {
		t.Helper()
		for w, want := range rates {
			if got := board.Puts.MessageRate(Window(w), now); math.Abs(got-want) > want/10 {
				t.Errorf("at %v the rate over %v is %v, want %v", now, lengths[w], got, want)
			}
		}
	}
	run(2*time.Hour, 100)
	expect(100, 100, 100, 100, 100)
	run(5*time.Minute, 0)
	expect(0, 0, 50, 92, 96)
	if yesterday, today := board.Midnights(); yesterday.Puts != 0 || today.Puts != 360_000 {
		t.Errorf("the mornings are %v and %v", yesterday, today)
	}

	c := board.GroupMeters("t", "g")
	board.PulledOffset(c, 3).Store(7)
	c.asked = now
	if run(time.Hour, 0) || board.Pulled("t", "g", 3) != 7 {
		t.Error("a consumption was dropped within an hour")
	}
	if !run(27*time.Hour, 0) || board.Find("t", "g") != nil || board.pulledQueues != 0 {
		t.Error("an idle consumption was kept")
	}
	expect(0, 0, 0, 0, 0)
}
