package store

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

const gateCount = 64

// A gate admits calls into the store, and counts the records that they read by their source.
// There are many, so that readers on different cores seldom write to the same cache line.
type gate struct {
	sync.RWMutex
	tailReads, cachedReads, mappedReads, directReads atomic.Int64
	_                                                cpu.CacheLinePad
}

// gateOf is always the same for one result, which mostly stays on one core.
func (c *core) gateOf(out *Records) *gate {
	if out.gate == 0 {
		out.gate = 1 + rand.IntN(gateCount-1)
	}
	return &c.gates[out.gate]
}

// closeGates waits for the calls that have entered. All later ones fail.
func (c *core) closeGates() {
	for i := range c.gates {
		c.gates[i].Lock()
	}
	c.closed = true
	for i := range c.gates {
		c.gates[i].Unlock()
	}
}

func (c *core) countReads(into *Stats) {
	for i := range c.gates {
		g := &c.gates[i]
		into.TailReads += g.tailReads.Load()
		into.CachedReads += g.cachedReads.Load()
		into.MappedReads += g.mappedReads.Load()
		into.DirectReads += g.directReads.Load()
	}
}
