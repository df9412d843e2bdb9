package stats

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// LatencyBounds are RocketMQ's for requests, in nanoseconds.
var LatencyBounds = Bounds{1e6, 3e6, 5e6, 7e6, 10e6, 100e6, 1e9, 2e9, 3e9}

// Meters are what a node counts about requests, in any protocol. They outlive its brokers. The zero value is ready.
type Meters struct {
	// Protocols is set before the first request.
	Protocols []*Requests
	Refusals  Refusals
	// Sends times the sends that were acknowledged, and Fetches the fetches that found messages without waiting.
	Sends, Fetches Latency
	// AwaitingCommit counts the responses that wait for a commit, and AwaitingRead the requests that wait for their connection's turn to read.
	AwaitingCommit, AwaitingRead atomic.Int64
}

// An Outcome is the code of a request with that of its response.
type Outcome struct {
	Request, Response int32
	OneWay, Parked    bool
}

// Requests times the requests of one protocol by their outcome.
type Requests struct {
	Protocol string
	// Names spells the codes of an outcome.
	Names func(Outcome) (request, response string)

	// byOutcome is replaced for each new outcome, so counting takes no lock.
	byOutcome atomic.Pointer[map[Outcome]*Histogram]
	mu        sync.Mutex
}

// All returns the outcomes so far. The caller must not change the map.
func (r *Requests) All() map[Outcome]*Histogram {
	if all := r.byOutcome.Load(); all != nil {
		return *all
	}
	return nil
}

// Count adds requests that each took the same time.
func (r *Requests) Count(o Outcome, took time.Duration, requests int64) {
	h := r.All()[o]
	if h == nil {
		h = r.add(o)
	}
	h.Observe(LatencyBounds, int64(took), requests)
}

func (r *Requests) add(o Outcome) *Histogram {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := map[Outcome]*Histogram{o: new(Histogram)}
	maps.Copy(all, r.All())
	r.byOutcome.Store(&all)
	return all[o]
}
