package server

import "sync"

// An outbox has the requests that others have for a client, so that none of them waits for it to read.
type outbox struct {
	mu      sync.Mutex
	frames  []queuedFrame
	sending bool
}

type queuedFrame struct {
	frame  []byte
	memory Hold
}

func (o *outbox) isIdle() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.sending
}

// take returns nil once the outbox is empty, and its goroutine must then end.
func (o *outbox) take() (frames []queuedFrame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	frames, o.frames = o.frames, nil
	o.sending = frames != nil
	return frames
}

func (c *Conn) enqueue(f queuedFrame) {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	o.frames = append(o.frames, f)
	if !o.sending {
		o.sending = true
		go c.sendQueued()
	}
}

// sendQueued ends soon after the connection, since writes to a closed socket fail.
func (c *Conn) sendQueued() {
	for frames := c.outbox.take(); frames != nil; frames = c.outbox.take() {
		for i := range frames {
			c.Write(frames[i].frame)
			frames[i].frame = nil
			frames[i].memory.Release()
		}
	}
}
