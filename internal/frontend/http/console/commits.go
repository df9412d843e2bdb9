package console

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// longestCommit is where the histogram ends. A longer one counts as this.
const longestCommit = 10 * time.Minute

// A latency is the percentiles of one second's commits, in microseconds.
type latency struct {
	P50 int64 `json:"p50"`
	P99 int64 `json:"p99"`
}

// commitTimes times the log's fsyncs more finely than the metrics do, whose buckets would draw a flat line.
// It has two histograms, so that a commit never waits while one is read.
type commitTimes struct {
	mu             sync.Mutex
	filling, spare *hdrhistogram.Histogram
}

func newCommitTimes() *commitTimes {
	const digits = 2
	limit := longestCommit.Microseconds()
	return &commitTimes{filling: hdrhistogram.New(1, limit, digits), spare: hdrhistogram.New(1, limit, digits)}
}

func (c *commitTimes) observe(took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.filling.RecordValue(min(took, longestCommit).Microseconds()) // It is in range.
}

// take returns the commits since the last call, or nil if there were none. It takes one caller at a time.
func (c *commitTimes) take() *latency {
	c.mu.Lock()
	full := c.filling
	c.filling, c.spare = c.spare, full
	c.mu.Unlock()
	if full.TotalCount() == 0 {
		return nil
	}
	defer full.Reset()
	return &latency{full.ValueAtQuantile(50), full.ValueAtQuantile(99)}
}
