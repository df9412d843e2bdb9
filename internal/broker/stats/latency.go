package stats

import (
	"sync"
	"sync/atomic"
	"time"
)

// putBounds are RocketMQ's for the time that a send takes, and a few more for the percentiles. They are in nanoseconds.
var putBounds = Bounds{1e6, 2e6, 5e6, 10e6, 20e6, 50e6, 100e6, 200e6, 500e6, 1e9, 2e9, 3e9, 4e9, 5e9, 10e9}

const (
	// A Latency looks back over sampleCount samples, which are sampleInterval apart.
	sampleInterval = 10 * time.Second
	sampleCount    = 7
)

// A Latency times one kind of request. The zero value is ready.
type Latency struct {
	counts  [maxBuckets]atomic.Int64
	longest atomic.Int64

	mu        sync.Mutex
	samples   [sampleCount][maxBuckets]int64
	oldest    int
	sampledAt time.Time
}

// Observe adds requests that each took the same time.
func (l *Latency) Observe(took time.Duration, requests int64) {
	l.counts[putBounds.bucket(int64(took))].Add(requests)
	for longest := l.longest.Load(); int64(took) > longest && !l.longest.CompareAndSwap(longest, int64(took)); {
		longest = l.longest.Load()
	}
}

// Sample is called about once a second.
func (l *Latency) Sample(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.sampledAt) < sampleInterval {
		return
	}
	for i := range l.counts {
		l.samples[l.oldest][i] = l.counts[i].Load()
	}
	l.oldest, l.sampledAt = (l.oldest+1)%sampleCount, now
}

// A Distribution is the requests of about the last minute, by the time that they took.
type Distribution struct {
	counts [maxBuckets]int64
	// Longest is since the process started.
	Longest time.Duration
}

// Recent returns the last minute's.
func (l *Latency) Recent() (s Distribution) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.counts {
		s.counts[i] = l.counts[i].Load() - l.samples[l.oldest][i]
	}
	s.Longest = time.Duration(l.longest.Load())
	return s
}

// UpTo counts those that took no longer than a limit, which must be one of the bounds or beyond them.
func (s *Distribution) UpTo(limit time.Duration) (count int64) {
	for _, n := range s.counts[:putBounds.bucket(int64(limit))+1] {
		count += n
	}
	return count
}

// Quantile is interpolated within a bucket. It is 0 without requests.
func (s *Distribution) Quantile(q float64) time.Duration {
	var total, low int64
	for _, n := range s.counts {
		total += n
	}
	rank := q * float64(total)
	for i, n := range s.counts {
		high := int64(s.Longest)
		if i < len(putBounds) {
			high = min(high, putBounds[i])
		}
		if n > 0 && rank <= float64(n) {
			return time.Duration(float64(low) + float64(high-low)*rank/float64(n))
		}
		rank, low = rank-float64(n), high
	}
	return 0
}
