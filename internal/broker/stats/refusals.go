package stats

import (
	"maps"
	"sync"
)

// causes are shown from the start, because an alert on a rise misses a counter's first value.
var causes = []string{
	"disk_full", "disk_failed", "disk_slow", "replicas", "slave", "stopping",
	"connections", "frame_size", "cold_reads", "idle", "slow_reader", "slow_frame",
	"message_size", "parked_pulls", "topics", "groups", "memory", "held_messages", "busy",
	"tls", "acl", "permission",
	"malformed", "invalid", "unsupported", "no_topic",
}

// Refusals counts what was turned away. The zero value is ready.
type Refusals struct {
	mu      sync.Mutex
	byCause map[string]int64
}

// Count adds one.
func (r *Refusals) Count(cause string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byCause == nil {
		r.byCause = map[string]int64{}
	}
	r.byCause[cause]++
}

// All returns the count of every cause.
func (r *Refusals) All() map[string]int64 {
	all := map[string]int64{}
	for _, cause := range causes {
		all[cause] = 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.Copy(all, r.byCause)
	return all
}
