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

// NewWriter returns a writer of lines that does not block when out does. While out keeps up, a write returns once
// its line is written, so that a crash loses none. Otherwise lines are queued, and beyond a limit they
// are dropped. Once the queue has been written, dropped is called with their number, and may itself log.
func NewWriter(out io.Writer, dropped func(lines int)) io.Writer {
	return &writer{out: out, report: dropped}
}

type writer struct {
	out    io.Writer
	report func(lines int)

	mu            sync.Mutex
	queue         [][]byte
	size, dropped int
	// drained is closed when the goroutine that writes ends, and is nil while there is none.
	// Blocked is set to the same channel once a line has timed out on it, so that later lines do not wait.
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
		_, _ = w.out.Write(line) // there is nowhere to report a failed log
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
