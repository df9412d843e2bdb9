package load

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/uringmq/uringmq/benchmarks/report"
)

const (
	minLatency = 100 * time.Nanosecond
	maxLatency = 2 * time.Hour
	// recorderSize is how many latencies share one turn at a meter's lock.
	recorderSize = 64
)

// A Summary is what one activity did.
type Summary struct {
	// Messages counts those that were acknowledged, or read. Bytes are their bodies'.
	Messages, Bytes int64
	// Elapsed includes CatchUp: the time from the last response until the queues and the index showed everything.
	Elapsed, CatchUp time.Duration
	Latency          report.Latency
	// Lateness is the part of it, at a fixed rate, that had passed before the generator sent.
	Lateness report.Latency
	Series   []report.Second
	// Errors counts the messages that were rejected, and Unsent those of a fixed rate whose turn never came.
	Errors, Unsent int64
	FirstError     error
}

// PerSecond is the rate of messages.
func (t Summary) PerSecond() float64 { return float64(t.Messages) / t.Elapsed.Seconds() }

// A Meter builds a Summary. It is safe for concurrent use.
type Meter struct {
	began time.Time
	// duration is the planned length. Its last second may be up to half a second longer.
	duration time.Duration

	mu             sync.Mutex
	summary        Summary
	whole, second  *hdrhistogram.Histogram
	secondMessages int64
}

// NewMeter starts the clock of an activity that should last about the given time.
func NewMeter(duration time.Duration) *Meter {
	return &Meter{
		whole: newHistogram(), second: newHistogram(),
		duration: duration, began: time.Now(),
	}
}

func newHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(int64(minLatency), int64(maxLatency), 3)
}

// Add records messages that have just been acknowledged or read.
func (m *Meter) Add(messages, bytes int64, latencies ...time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endWholeSeconds(time.Since(m.began))
	m.summary.Messages, m.summary.Bytes, m.secondMessages = m.summary.Messages+messages, m.summary.Bytes+bytes, m.secondMessages+messages
	for _, latency := range latencies {
		value := int64(min(max(latency, 0), maxLatency))
		_, _ = m.whole.RecordValue(value), m.second.RecordValue(value) // they fail only outside these bounds
	}
}

func (m *Meter) reject(messages int64, cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.summary.Errors += messages
	if m.summary.FirstError == nil {
		m.summary.FirstError = cause
	}
}

func (m *Meter) messages() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.summary.Messages
}

// endWholeSeconds leaves the last second open for a while, so that the final responses do not make a second of their own.
func (m *Meter) endWholeSeconds(elapsed time.Duration) {
	for {
		end := time.Duration(len(m.summary.Series)+1) * time.Second
		if end > m.duration-time.Second/2 {
			end += time.Second / 2
		}
		if elapsed <= end {
			return
		}
		m.endSecond(time.Second)
	}
}

// miss records requests that were due, evenly from oldest to newest ago, and never sent.
// Their latency is at least that, and leaving it out would hide the stall.
func (m *Meter) miss(requests, messagesEach int64, oldest, newest time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.summary.Unsent += requests * messagesEach
	for steps, step := min(requests, 1000), int64(0); step < steps; step++ {
		waited := newest + (oldest-newest)/time.Duration(steps)*time.Duration(step)
		_ = m.whole.RecordValues(int64(min(waited, maxLatency)), requests*(step+1)/steps-requests*step/steps) // it fails only outside these bounds
	}
}

func (m *Meter) endSecond(length time.Duration) {
	m.summary.Series = append(m.summary.Series, report.Second{
		Second: len(m.summary.Series), MessagesPerSec: float64(m.secondMessages) / length.Seconds(), Latency: latencyOf(m.second),
	})
	m.second.Reset()
	m.secondMessages = 0
}

// Stop stops the clock.
func (m *Meter) Stop() Summary {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.summary.Elapsed = time.Since(m.began)
	m.endWholeSeconds(m.summary.Elapsed)
	m.endSecond(m.summary.Elapsed - time.Duration(len(m.summary.Series))*time.Second)
	m.summary.Latency = latencyOf(m.whole)
	return m.summary
}

func latencyOf(h *hdrhistogram.Histogram) report.Latency {
	if h.TotalCount() == 0 {
		return report.Latency{}
	}
	at := func(percentile float64) float64 { return report.Millis(time.Duration(h.ValueAtPercentile(percentile))) }
	return report.Latency{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), P9999: at(99.99), Max: at(100)}
}

// A recorder gathers one goroutine's entries for a meter. It is flushed before that goroutine waits.
type recorder struct {
	meter           *Meter
	messages, bytes int64
	latencies       []time.Duration
}

func (r *recorder) add(messages, bytes int, latency time.Duration) {
	r.messages, r.bytes = r.messages+int64(messages), r.bytes+int64(bytes)
	r.latencies = append(r.latencies, latency)
	if len(r.latencies) == recorderSize {
		r.flush()
	}
}

func (r *recorder) flush() {
	if len(r.latencies) > 0 {
		r.meter.Add(r.messages, r.bytes, r.latencies...)
		r.messages, r.bytes, r.latencies = 0, 0, r.latencies[:0]
	}
}
