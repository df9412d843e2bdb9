package stats

import (
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func TestLatencyCoversTheLastMinutesAcknowledgedSends(t *testing.T) {
	var c Calls
	sent := Outcome{Request: wire.SendMessageV2}
	c.Count(sent, 1500*time.Microsecond, 990)
	c.Count(sent, 40*time.Millisecond, 10)
	c.Count(Outcome{Request: wire.SendMessageV2, Response: wire.Unavailable}, time.Minute, 100)
	c.Count(Outcome{Request: wire.PullMessage, Parked: true}, time.Minute, 100)
	s := c.Puts.Recent()
	if p99, p999 := s.Quantile(0.99), s.Quantile(0.999).Round(time.Millisecond); p99 != 2*time.Millisecond || p999 != 38*time.Millisecond {
		t.Errorf("the percentiles are %v and %v", p99, p999)
	}
	if s.UpTo(time.Millisecond) != 0 || s.UpTo(10*time.Millisecond) != 990 || s.UpTo(time.Hour) != 1000 || c.Gets.Recent().Longest != 0 {
		t.Errorf("got %+v", s)
	}
	start := time.Now()
	for second := range 71 {
		c.Puts.Sample(start.Add(time.Duration(second) * time.Second))
		s = c.Puts.Recent()
		if second == 59 && s.UpTo(time.Hour) != 1000 || second == 70 && (s.Quantile(0.99) != 0 || s.Longest != 40*time.Millisecond) {
			t.Errorf("after %d s: got %+v", second, s)
		}
	}
}

// BenchmarkCountingARequest compares a send, which is also timed for the percentiles, with a request that is not.
func BenchmarkCountingARequest(b *testing.B) {
	for _, code := range []int32{wire.SendMessageV2, wire.Heartbeat} {
		b.Run(wire.RequestName(int(code)), func(b *testing.B) {
			var c Calls
			for b.Loop() {
				c.Count(Outcome{Request: code}, time.Millisecond, 1)
			}
		})
	}
}
