package logs

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	// writeTimeout is how long a line waits to be written before the log counts as blocked.
	writeTimeout = 250 * time.Millisecond
	// maxQueuedBytes bounds the lines that a blocked log keeps.
	maxQueuedBytes = 1 << 20
)

// NewWriter returns a writer of lines that out cannot hold up. While out keeps up, a write returns once
// its line is written, so that a crash loses none. Otherwise lines are queued, and beyond a limit they
// are dropped. Dropped hears how many once the queue has been written, and may itself write.
func NewWriter(out io.Writer, dropped func(lines int)) io.Writer {
	return &writer{out: out, report: dropped}
}

type writer struct {
	out    io.Writer
	report func(lines int)

	mu            sync.Mutex
	queue         [][]byte
	size, dropped int
	// drained is closed when the goroutine that writes ends. It is nil while there is none.
	// Blocked is the same once a line has waited for it in vain.
	drained, blocked chan struct{}
}

func (w *writer) Write(line []byte) (int, error) {
	if drained := w.enqueue(line); drained != nil {
		select {
		case <-drained:
		case <-time.After(writeTimeout):
			w.mu.Lock()
			w.blocked = drained
			w.mu.Unlock()
		}
	}
	return len(line), nil
}

// enqueue returns what to wait for, or nil if the log is blocked.
func (w *writer) enqueue(line []byte) chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size > 0 && w.size+len(line) > maxQueuedBytes {
		w.dropped++
		return nil
	}
	w.queue, w.size = append(w.queue, bytes.Clone(line)), w.size+len(line)
	switch w.drained {
	case nil:
		w.drained = make(chan struct{})
		go w.drain()
	case w.blocked:
		return nil
	}
	return w.drained
}

func (w *writer) drain() {
	w.mu.Lock()
	for len(w.queue) > 0 {
		line := w.queue[0]
		w.queue[0], w.queue = nil, w.queue[1:]
		w.mu.Unlock()
		_, _ = w.out.Write(line) // there is nowhere else to say so
		w.mu.Lock()
		w.size -= len(line)
	}
	dropped := w.dropped
	close(w.drained)
	w.queue, w.dropped, w.drained = nil, 0, nil
	w.mu.Unlock()
	if dropped > 0 {
		w.report(dropped)
	}
}
