package stats

import (
	"testing"
	"time"
)

func TestLatencyCoversTheLastMinute(t *testing.T) {
	var l Latency
	l.Observe(1500*time.Microsecond, 990)
	l.Observe(40*time.Millisecond, 10)
	s := l.Recent()
	if p99, p999 := s.Quantile(0.99), s.Quantile(0.999).Round(time.Millisecond); p99 != 2*time.Millisecond || p999 != 38*time.Millisecond {
		t.Errorf("the percentiles are %v and %v", p99, p999)
	}
	if s.UpTo(time.Millisecond) != 0 || s.UpTo(10*time.Millisecond) != 990 || s.UpTo(time.Hour) != 1000 {
		t.Errorf("got %+v", s)
	}
	start := time.Now()
	for second := range 71 {
		l.Sample(start.Add(time.Duration(second) * time.Second))
		s = l.Recent()
		if second == 59 && s.UpTo(time.Hour) != 1000 || second == 70 && (s.Quantile(0.99) != 0 || s.Longest != 40*time.Millisecond) {
			t.Errorf("after %d s: got %+v", second, s)
		}
	}
}
