package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	firstBufferSize = 4 << 10
	// busyBufferSize is as far as a buffer grows merely because data keeps filling it.
	busyBufferSize = 256 << 10
	// maxOversizeHeader holds any header of a stock client.
	maxOversizeHeader = 64 << 10
)

// ErrOversize means that a frame is beyond a Reader's Limit. The stream can go on.
var ErrOversize = errors.New("the frame is too large")

// A Reader cuts a stream into frames. Its memory grows with the bytes that it
// has received, never with the bytes that a frame announces.
type Reader struct {
	// Limit, if set, is the most bytes that a frame may announce. Of a larger one,
	// Next returns the header with ErrOversize, and passes over the body.
	Limit int

	source     io.Reader
	buffer     []byte
	start, end int
	// lastSize is the size of the frame that was last seen, whole or not.
	lastSize int
	// skip is how much of an oversize frame is still to be passed over.
	skip int
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: source, buffer: make([]byte, firstBufferSize)}
}

// Next decodes the next frame that has arrived, and reports whether there was
// one. The command is valid until Fill.
func (r *Reader) Next(c *Command) (ok bool, err error) {
	if r.Limit > 0 && r.Unread() >= prefixSize {
		if size := int(be.Uint32(r.buffer[r.start:])); size > r.Limit {
			return false, r.passOver(size, c)
		}
	}
	frame, err := r.NextFrame()
	if frame == nil {
		return false, err
	}
	return true, Decode(frame, c)
}

func (r *Reader) passOver(size int, c *Command) error {
	unread := r.buffer[r.start:r.end]
	r.lastSize = prefixSize + headerSize(unread)
	if Encoding(unread[4]) > Binary || r.lastSize > min(maxOversizeHeader, size) {
		if _, err := frameSize(unread); err != nil { // it knows the other protocols
			return err
		}
		return fmt.Errorf("%w: it announces %d bytes, more than the limit of %d", ErrMalformed, size, r.Limit)
	}
	if r.lastSize > len(unread) {
		return nil
	}
	be.PutUint32(unread, uint32(r.lastSize-4))
	if err := Decode(unread[:r.lastSize], c); err != nil {
		return err
	}
	r.skip = 4 + size
	r.dropSkipped()
	return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrOversize, size, r.Limit)
}

// PeekHeader returns the frame in hand without its body, if its header has arrived and is valid.
func (r *Reader) PeekHeader() (c *Command, ok bool) {
	unread := r.buffer[r.start:r.end]
	if len(unread) < prefixSize || prefixSize+headerSize(unread) > len(unread) {
		return nil, false
	}
	header := bytes.Clone(unread[:prefixSize+headerSize(unread)]) // Decode changes it
	be.PutUint32(header, uint32(len(header)-4))
	c = new(Command)
	return c, Decode(header, c) == nil
}

// SkipFrame passes over the frame whose header PeekHeader has returned.
func (r *Reader) SkipFrame() {
	r.skip = 4 + int(be.Uint32(r.buffer[r.start:]))
	r.dropSkipped()
}

func (r *Reader) dropSkipped() {
	n := min(r.skip, r.Unread())
	r.start, r.skip = r.start+n, r.skip-n
}

// NextFrame is Next without the decoding or the Limit. It returns nil if no whole frame has arrived.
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

// Size is the buffer's.
func (r *Reader) Size() int { return len(r.buffer) }

// Unread counts the bytes that have arrived and belong to no frame that Next has returned.
func (r *Reader) Unread() int { return r.end - r.start }

// IsFull reports whether the buffer has to grow.
func (r *Reader) IsFull() bool { return r.Unread() == len(r.buffer) }

// Wanted is the best size of the buffer for the next read.
func (r *Reader) Wanted() int {
	switch size := len(r.buffer); {
	case r.IsFull():
		return min(2*size, max(r.lastSize, busyBufferSize))
	case r.end == size && size < busyBufferSize:
		return 2 * size
	case size > busyBufferSize && r.lastSize < busyBufferSize:
		return busyBufferSize
	default:
		return size
	}
}

// Least is the smallest buffer in which reading can go on well.
func (r *Reader) Least() int {
	if r.Unread() < firstBufferSize {
		return firstBufferSize
	}
	return min(r.Unread()+r.Unread()/2, r.lastSize)
}

// FrameSize is that of the frame in hand.
func (r *Reader) FrameSize() int { return r.lastSize }

// Shrink lets go of a buffer that is larger than size, which is at least Least.
func (r *Reader) Shrink(size int) {
	if size < len(r.buffer) {
		r.moveTo(make([]byte, size))
	}
}

func (r *Reader) moveTo(buffer []byte) {
	r.buffer, r.start, r.end = buffer, 0, copy(buffer, r.buffer[r.start:r.end])
}

// Fill waits for more bytes. It is called once Next has found no frame.
func (r *Reader) Fill() error { return r.FillWith(r.Wanted()) }

// FillWith is Fill with a buffer of a size that is more than Unread.
func (r *Reader) FillWith(size int) error {
	if size != len(r.buffer) {
		r.moveTo(make([]byte, size))
	} else if r.start > 0 {
		r.moveTo(r.buffer)
	}
	n, err := r.source.Read(r.buffer[r.end:])
	if r.end += n; n == 0 {
		return err
	}
	r.dropSkipped()
	return nil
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
