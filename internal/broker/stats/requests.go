package stats

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// LatencyBounds are RocketMQ's for requests, in nanoseconds.
var LatencyBounds = Bounds{1e6, 3e6, 5e6, 7e6, 10e6, 100e6, 1e9, 2e9, 3e9}

// UnsupportedRequest stands for every code that the broker does not serve, of which clients could make up any number.
const UnsupportedRequest = -1

// An Outcome is a request's code with its answer's.
type Outcome struct {
	Request, Response int32
	OneWay, Parked    bool
}

// Calls times requests by their outcome. The zero value is ready.
type Calls struct {
	// byOutcome is replaced for each new outcome, so counting takes no lock.
	byOutcome atomic.Pointer[map[Outcome]*Histogram]
	mu        sync.Mutex

	// Puts times the sends that were acknowledged, and Gets the pulls that found messages without waiting.
	Puts, Gets Latency
}

// All returns the outcomes so far. The caller must not change the map.
func (c *Calls) All() map[Outcome]*Histogram {
	if all := c.byOutcome.Load(); all != nil {
		return *all
	}
	return nil
}

// Count adds requests that each took the same time.
func (c *Calls) Count(o Outcome, took time.Duration, requests int64) {
	h := c.All()[o]
	if h == nil {
		h = c.add(o)
	}
	h.Observe(LatencyBounds, int64(took), requests)
	if o.Response != wire.Success || o.OneWay || o.Parked {
		return
	}
	switch o.Request {
	case wire.SendMessage, wire.SendMessageV2, wire.SendBatch:
		c.Puts.Observe(took, requests)
	case wire.PullMessage, wire.LitePullMessage:
		c.Gets.Observe(took, requests)
	}
}

func (c *Calls) add(o Outcome) *Histogram {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := map[Outcome]*Histogram{o: new(Histogram)}
	maps.Copy(all, c.All())
	c.byOutcome.Store(&all)
	return all[o]
}
