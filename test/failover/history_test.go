package failover

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"time"
)

type place struct {
	queue  int
	offset int64
}

func (p place) String() string { return fmt.Sprintf("queue %d offset %d", p.queue, p.offset) }

// A message is a body at a queue offset. Of the body it keeps the first word, which is unique, and a checksum.
type message struct {
	place
	body string
}

func newMessage(queue int, offset int64, body string) message {
	name, _, _ := strings.Cut(body, " ")
	return message{place{queue, offset}, fmt.Sprintf("%s#%08x", name, crc32.ChecksumIEEE([]byte(body)))}
}

// An ack is a send that was answered with code 0.
type ack struct {
	message
	producer string
	// port is that of the node that stored the message.
	port         int
	began, ended time.Time
}

// A history is all that the clients were told.
type history struct {
	mu sync.Mutex
	// acks are in the order in which they ended.
	acks []ack
	// seen has what each reader has read.
	seen map[string]map[message]bool
	// regressions are the responses in which a queue ended before a message that the reader had.
	regressions []string
}

func (h *history) acknowledged(a ack) {
	h.mu.Lock()
	defer h.mu.Unlock()
	a.ended = time.Now()
	h.acks = append(h.acks, a)
}

func (h *history) saw(reader string, m message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.seen == nil {
		h.seen = map[string]map[message]bool{}
	}
	if h.seen[reader] == nil {
		h.seen[reader] = map[message]bool{}
	}
	h.seen[reader][m] = true
}

// sawEnd notes where a queue ended for a reader that had read it up to next.
func (h *history) sawEnd(reader string, next place, end int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if end < next.offset {
		h.regressions = append(h.regressions, fmt.Sprintf("shrunk: %s had read up to %v, and was told at %s that the queue ends at %d",
			reader, next, time.Now().Format(time.StampMilli), end))
	}
}

// firstAck returns the first match among the acks that ended after a time.
func (h *history) firstAck(after time.Time, match func(ack) bool) (ack, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	from, _ := slices.BinarySearchFunc(h.acks, after, func(a ack, t time.Time) int { return a.ended.Compare(t) })
	if i := slices.IndexFunc(h.acks[from:], match); i >= 0 {
		return h.acks[from+i], true
	}
	return ack{}, false
}

// hasReadAll reports whether a reader has read every acknowledged message.
func (h *history) hasReadAll(reader string) bool {
	_, missed := h.firstAck(time.Time{}, func(a ack) bool { return !h.seen[reader][a.message] })
	return !missed
}

// violations compares the history with the messages of a store, which are in the order of its log.
func (h *history) violations(stored []message) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	found := slices.Clone(h.regressions)
	bodies, ends := map[place]string{}, map[int]int64{}
	for _, m := range stored {
		if other, taken := bodies[m.place]; taken {
			found = append(found, fmt.Sprintf("doubled: %v holds %s and %s", m.place, other, m.body))
			continue
		}
		if m.offset != ends[m.queue] {
			found = append(found, fmt.Sprintf("out of sequence: %v comes where offset %d is due", m.place, ends[m.queue]))
		}
		bodies[m.place], ends[m.queue] = m.body, m.offset+1
	}
	expect := func(m message, witness func() string) {
		if body, ok := bodies[m.place]; !ok {
			found = append(found, fmt.Sprintf("lost: %v is empty, but %s was %s", m.place, m.body, witness()))
		} else if body != m.body {
			found = append(found, fmt.Sprintf("replaced: %v holds %s, but %s was %s", m.place, body, m.body, witness()))
		}
	}
	for _, a := range h.acks {
		expect(a.message, func() string {
			return fmt.Sprintf("acknowledged there by port %d at %s", a.port, a.ended.Format(time.StampMilli))
		})
	}
	for reader, messages := range h.seen {
		for m := range messages {
			expect(m, func() string { return "read there by " + reader })
		}
	}
	return found
}
