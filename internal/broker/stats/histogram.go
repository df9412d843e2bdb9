package stats

import (
	"slices"
	"sync/atomic"
)

const maxBuckets = 16

// Bounds are the upper ends of a histogram's buckets, rising. One more bucket takes the rest.
type Bounds []int64

func (b Bounds) bucket(value int64) int {
	i, _ := slices.BinarySearch(b, value)
	return i
}

// A Histogram counts values by size. It must always be given the same bounds. The zero value is ready.
type Histogram struct {
	Sum    atomic.Int64
	Counts [maxBuckets]atomic.Int64
}

// Observe adds a value a number of times.
func (h *Histogram) Observe(bounds Bounds, value, times int64) {
	h.Sum.Add(value * times)
	h.Counts[bounds.bucket(value)].Add(times)
}
