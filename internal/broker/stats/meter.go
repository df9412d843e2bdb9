// Package stats counts traffic with atomic adds, and turns the counts into
// rates by sampling them once a second, for as long as they change.
package stats

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Window is a span of time that ends now.
type Window int

// The windows.
const (
	TenSeconds Window = iota
	Minute
	TenMinutes
	Hour
	Day
	windows
)

var lengths = [windows]time.Duration{10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 24 * time.Hour}

// steps is how many samples span a window, whose true length is thus up to a tenth more.
const steps = 10

// Totals are what a meter has counted.
type Totals struct{ Messages, Bytes, Requests int64 }

// Plus returns the sum of both.
func (t Totals) Plus(more Totals) Totals {
	return Totals{t.Messages + more.Messages, t.Bytes + more.Bytes, t.Requests + more.Requests}
}

type sample struct {
	Totals
	at int64 // Unix milliseconds
}

// A Meter counts messages. The zero value is ready, and keeps no samples until it has counted.
type Meter struct {
	messages, bytes, requests atomic.Int64

	// sampler, if there is one, samples the meter while it is active.
	sampler *sampler
	active  atomic.Bool

	mu sync.Mutex
	// last is the totals at the latest Sample.
	last Totals
	// samples has each window's, oldest first.
	samples *[windows][steps + 1]sample
}

// Count adds one call that carried messages.
func (m *Meter) Count(messages, bytes int) { m.Add(Totals{int64(messages), int64(bytes), 1}) }

// Add adds what a caller has gathered.
func (m *Meter) Add(t Totals) {
	m.messages.Add(t.Messages)
	m.bytes.Add(t.Bytes)
	m.requests.Add(t.Requests)
	if m.sampler != nil && !m.active.Load() && !m.active.Swap(true) {
		m.sampler.add(m)
	}
}

// Totals returns all that the meter has counted.
func (m *Meter) Totals() Totals { return Totals{m.messages.Load(), m.bytes.Load(), m.requests.Load()} }

// sample must be called in each second in which the meter has counted. It reports whether it has.
func (m *Meter) sample(now time.Time) (counted bool) {
	latest := sample{m.Totals(), now.UnixMilli()}
	if latest.Requests == 0 {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.samples == nil {
		m.samples = new([windows][steps + 1]sample)
		for w := range m.samples {
			for i := range m.samples[w] {
				m.samples[w][i].at = now.Add(-time.Second).UnixMilli()
			}
		}
	}
	m.fillIdle(now)
	counted, m.last = latest.Totals != m.last, latest.Totals
	for w := range m.samples {
		// Half a second of slack keeps a tick that is a little early from being skipped.
		kept, step := &m.samples[w], lengths[w]/steps-time.Second/2
		if since := latest.at - kept[steps].at; since >= step.Milliseconds() || since < 0 {
			copy(kept[:], kept[1:])
			kept[steps] = latest
		}
	}
	return counted
}

// fillIdle adds the samples that were due up to a second ago, while the meter was idle.
func (m *Meter) fillIdle(now time.Time) {
	until := now.Add(-time.Second).UnixMilli()
	for w := range m.samples {
		kept, step := &m.samples[w], (lengths[w] / steps).Milliseconds()
		from := kept[steps].at
		missed := (until - from) / step
		for i := max(missed-steps, 1); i <= missed; i++ {
			copy(kept[:], kept[1:])
			kept[steps] = sample{m.last, from + i*step}
		}
	}
}

// A sampler samples the meters that are counting, so that idle ones cost no time. The zero value is ready.
type sampler struct {
	mu     sync.Mutex
	active []*Meter
}

func (s *sampler) add(meters ...*Meter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = append(s.active, meters...)
}

func (s *sampler) sample(now time.Time) {
	s.mu.Lock()
	meters := s.active
	s.active = nil
	s.mu.Unlock()
	s.add(slices.DeleteFunc(meters, func(m *Meter) bool {
		// From here on, a count lists the meter again itself.
		m.active.Store(false)
		return !m.sample(now) || m.active.Swap(true)
	})...)
}

// A Span is what a meter counted in a window, or since its first count if that is shorter.
type Span struct {
	Totals
	seconds float64
}

// Rate is one of the span's totals for each second.
func (s Span) Rate(total int64) float64 { return float64(total) / max(s.seconds, 1) }

// Over returns what the meter counted in a window.
func (m *Meter) Over(w Window, now time.Time) Span {
	m.mu.Lock()
	defer m.mu.Unlock()
	total := m.Totals()
	if m.samples == nil {
		return Span{Totals: total}
	}
	m.fillIdle(now)
	first := m.samples[w][0]
	return Span{Totals{total.Messages - first.Messages, total.Bytes - first.Bytes, total.Requests - first.Requests}, float64(now.UnixMilli()-first.at) / 1000}
}

// MessageRate is the messages for each second of a window.
func (m *Meter) MessageRate(w Window, now time.Time) float64 {
	span := m.Over(w, now)
	return span.Rate(span.Messages)
}
