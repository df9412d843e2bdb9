package console

import (
	"math"
	"os"
	"runtime/metrics"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	sampleInterval = time.Second
	// maxSamples is ten minutes of them.
	maxSamples = 600
)

// A sample is the node in one second. What is nil was not known then, and leaves a gap in its chart.
type sample struct {
	// Time is in Unix milliseconds.
	Time int64 `json:"time"`
	// Stored and Delivered are rates.
	Stored    *flow    `json:"stored,omitempty"`
	Delivered *flow    `json:"delivered,omitempty"`
	Commit    *latency `json:"commit,omitempty"`
	Store     *usage   `json:"store,omitempty"`
	Disk      *space   `json:"disk,omitempty"`
	// Resident is the process's memory without the files that it maps, which the kernel can take back.
	Resident int64 `json:"resident,omitempty"`
	Heap     int64 `json:"heap"`
}

// A flow is a count of messages and bytes, or their rate.
type flow struct {
	Messages float64 `json:"messages"`
	Bytes    float64 `json:"bytes"`
}

func (f flow) rateSince(earlier flow, elapsed time.Duration) *flow {
	rate := func(change float64) float64 { return math.Round(max(change, 0)/elapsed.Seconds()*10) / 10 }
	return &flow{rate(f.Messages - earlier.Messages), rate(f.Bytes - earlier.Bytes)}
}

type usage struct {
	LogBytes int64 `json:"log_bytes"`
	Timers   int64 `json:"timers"`
	Halves   int64 `json:"halves"`
}

type space struct {
	Used int64 `json:"used"`
	Free int64 `json:"free"`
}

// counts are the totals of one store and one broker. The next ones start theirs anew.
type counts struct {
	at                time.Time
	store             *store.Store
	broker            *broker.Broker
	stored, delivered flow
}

// A history is a ring of the newest samples.
type history struct {
	logDir  string
	commits *commitTimes
	// last belongs to the goroutine that samples.
	last counts

	mu   sync.Mutex
	ring [maxSamples]sample
	// added counts the samples so far.
	added int
}

func newHistory(logDir string) *history { return &history{logDir: logDir, commits: newCommitTimes()} }

func (h *history) sample(now time.Time, state State) {
	s := sample{Time: now.UnixMilli(), Commit: h.commits.take(), Resident: residentBytes(), Heap: heapBytes()}
	if on := disk.SpaceOf(h.logDir); on.Size > 0 {
		s.Disk = &space{on.Used, on.Free}
	}
	next := counts{at: now, store: state.Store, broker: state.Broker}
	if state.Store != nil {
		figures := state.Store.Stats()
		timers, halves := state.Store.Pending()
		s.Store, next.stored = &usage{figures.LogEnd - figures.LogStart, timers.Count, halves.Count}, flow{float64(figures.Messages), float64(figures.LogEnd)}
		if state.Store == h.last.store {
			s.Stored = next.stored.rateSince(h.last.stored, now.Sub(h.last.at))
		}
	}
	if state.Broker != nil {
		status, _ := state.Broker.Status(auth.Root) // Root may.
		gets := status.Traffic.Gets.Totals()
		next.delivered = flow{float64(gets.Messages), float64(gets.Bytes)}
		if state.Broker == h.last.broker {
			s.Delivered = next.delivered.rateSince(h.last.delivered, now.Sub(h.last.at))
		}
	}
	h.last = next
	h.add(s)
}

func (h *history) add(s sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.added > 0 && s.Time <= h.ring[(h.added-1)%maxSamples].Time {
		h.added = 0 // The clock was set back, and a chart cannot show one time twice.
	}
	h.ring[h.added%maxSamples] = s
	h.added++
}

// after returns the samples that follow a time, oldest first. If that is beyond them all, the clock was set back, and it returns them all.
func (h *history) after(unixMillis int64) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	first := max(h.added-maxSamples, 0)
	if h.added > 0 && unixMillis <= h.ring[(h.added-1)%maxSamples].Time {
		first += sort.Search(h.added-first, func(i int) bool { return h.ring[(first+i)%maxSamples].Time > unixMillis })
	}
	samples := slices.Grow([]sample{}, h.added-first)
	for i := first; i < h.added; i++ {
		samples = append(samples, h.ring[i%maxSamples])
	}
	return samples
}

// residentBytes is 0 if /proc is hidden.
func residentBytes() int64 {
	text, _ := os.ReadFile("/proc/self/statm")
	pages := strings.Fields(string(text))
	if len(pages) < 3 {
		return 0
	}
	resident, _ := strconv.ParseInt(pages[1], 10, 64) // The kernel writes numbers.
	ofFiles, _ := strconv.ParseInt(pages[2], 10, 64)
	return (resident - ofFiles) * int64(os.Getpagesize())
}

func heapBytes() int64 {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	return int64(heap[0].Value.Uint64())
}
