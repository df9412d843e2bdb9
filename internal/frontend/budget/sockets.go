package budget

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// stallReviews is how many reviews in a row must find a socket unread before it counts as stalled.
const stallReviews = 4

// Sockets divides the kernel's share of memory among TCP sockets: one half for sending, and one for receiving.
//
// Every socket has a small buffer each way, and busy ones get larger buffers while the share has room. A large
// buffer counts in full. The small receive buffers are empty as long as the process reads them, so they count only
// with what waits in the stalled ones. If that exceeds the share, the sockets that stalled first are reset.
type Sockets struct {
	half           int64
	reviewInterval time.Duration
	// sending and receiving are the bytes of the large buffers.
	sending, receiving atomic.Int64

	mu   sync.Mutex
	open map[*Socket]struct{}
	// smallestDenied is the size of the smallest receive buffer that could not grow since the last review.
	smallestDenied int64
	// reviewing says that a review is running or due. Reviews go on while any socket is open.
	reviewing bool
}

// NewSockets returns a share of memory bytes. A socket is stalled once it has not been read for stallTimeout.
func NewSockets(memory int64, stallTimeout time.Duration) *Sockets {
	return &Sockets{half: memory / 2, reviewInterval: stallTimeout / stallReviews, open: map[*Socket]struct{}{}, smallestDenied: math.MaxInt64}
}

// Add takes charge of a new connection's buffers. Evicted is called if the socket is reset for having stalled.
func (all *Sockets) Add(conn Conn, evicted func()) *Socket {
	s := newSocket(all, conn, evicted)
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open[s] = struct{}{}
	if !all.reviewing {
		all.reviewing = true
		time.AfterFunc(all.reviewInterval, all.reviewAndRepeat)
	}
	return s
}

func (all *Sockets) remove(s *Socket) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, s)
}

func (all *Sockets) noteDenied(size int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.smallestDenied = min(all.smallestDenied, size)
}

func (all *Sockets) reviewAndRepeat() {
	all.review()
	all.mu.Lock()
	defer all.mu.Unlock()
	all.reviewing = len(all.open) > 0
	if all.reviewing {
		time.AfterFunc(all.reviewInterval, all.reviewAndRepeat)
	}
}

// review takes back the large buffers that are out of use, and resets stalled sockets until the rest fit the share.
func (all *Sockets) review() {
	all.mu.Lock()
	open, smallestDenied := slices.Collect(maps.Keys(all.open)), all.smallestDenied
	all.smallestDenied = math.MaxInt64
	all.mu.Unlock()

	type stall struct {
		socket *Socket
		bytes  int64
	}
	var stalls []stall
	var waiting int64
	for _, s := range open {
		s.shrinkUnusedBuffers(smallestDenied)
		if bytes, isStalled := s.reviewReads(); isStalled {
			stalls, waiting = append(stalls, stall{s, bytes}), waiting+bytes
		}
	}
	slices.SortFunc(stalls, func(a, b stall) int { return cmp.Compare(b.socket.unreadReviews, a.socket.unreadReviews) })
	for _, s := range stalls {
		if waiting+all.receiving.Load() <= all.half {
			return
		}
		s.socket.evicted()
		s.socket.Reset()
		waiting -= s.bytes
	}
}

// addWithin adds to a count, unless that would take it beyond limit.
func addWithin(count *atomic.Int64, more, limit int64) bool {
	if count.Add(more) > limit {
		count.Add(-more)
		return false
	}
	return true
}
