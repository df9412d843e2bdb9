package remoting

import "io"

const (
	firstBufferSize = 4 << 10
	// busyBufferSize is as far as a buffer grows merely because data keeps filling it.
	busyBufferSize = 256 << 10
)

// A Reader cuts a stream into frames. Its memory grows with the bytes that it
// has received, never with the bytes that a frame announces.
type Reader struct {
	source     io.Reader
	buffer     []byte
	start, end int
	// lastSize is the size of the frame that was last seen, whole or not.
	lastSize int
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: source, buffer: make([]byte, firstBufferSize)}
}

// Next decodes the next frame that has arrived, and reports whether there was
// one. The command is valid until Fill.
func (r *Reader) Next(c *Command) (ok bool, err error) {
	frame, err := r.NextFrame()
	if frame == nil {
		return false, err
	}
	return true, Decode(frame, c)
}

// NextFrame is Next without the decoding. It returns nil if no whole frame has arrived.
func (r *Reader) NextFrame() (frame []byte, err error) {
	unread := r.buffer[r.start:r.end]
	if len(unread) < prefixSize {
		return nil, nil
	}
	if r.lastSize, err = frameSize(unread); err != nil || r.lastSize > len(unread) {
		return nil, err
	}
	r.start += r.lastSize
	return unread[:r.lastSize:r.lastSize], nil
}

// Fill waits for more bytes. It is called once Next has found no frame.
func (r *Reader) Fill() error {
	unread, size := r.buffer[r.start:r.end], len(r.buffer)
	switch {
	case len(unread) == size:
		size = min(2*size, max(r.lastSize, busyBufferSize))
	case r.end == size && size < busyBufferSize:
		size *= 2
	case size > busyBufferSize && r.lastSize < busyBufferSize:
		size = busyBufferSize
	}
	if size != len(r.buffer) {
		r.buffer = append(make([]byte, 0, size), unread...)[:size]
	} else if r.start > 0 {
		copy(r.buffer, unread)
	}
	n, err := r.source.Read(r.buffer[len(unread):])
	if r.start, r.end = 0, len(unread)+n; n > 0 {
		return nil
	}
	return err
}

// Read waits for the next frame.
func (r *Reader) Read(c *Command) error {
	for {
		if ok, err := r.Next(c); ok || err != nil {
			return err
		}
		if err := r.Fill(); err != nil {
			return err
		}
	}
}
