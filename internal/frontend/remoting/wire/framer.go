package wire

import (
	"bytes"
	"errors"
	"fmt"
)

const (
	firstBufferSize = 4 << 10
	// busyBufferSize is as far as a buffer grows merely because data keeps filling it.
	busyBufferSize = 256 << 10
	// maxOversizeHeader holds any header of a stock client.
	maxOversizeHeader = 64 << 10
)

// ErrOversize means that a frame is beyond a Framer's Limit. The stream can go on.
var ErrOversize = errors.New("the frame is too large")

// A Framer cuts a stream into frames. It does no I/O: its owner reads into Space, and calls Advance.
// Its memory grows with the bytes that it has received, never with the bytes that a frame announces.
type Framer struct {
	// Limit, if set, is the most bytes that a frame may announce. Of a larger one,
	// Next returns the header with ErrOversize, and skips the body.
	Limit int

	buffer     []byte
	start, end int
	// lastSize is the size of the frame that was last seen, whole or not.
	lastSize int
	// skip is how much of an oversize frame is still to be skipped.
	skip    int
	decoder sendDecoder
}

// NewFramer returns a Framer with a small buffer.
func NewFramer() Framer { return Framer{buffer: make([]byte, firstBufferSize)} }

// Next decodes the next frame that has arrived, and reports whether there was
// one. The command is valid until the next call, and its byte slices until the next Space or Shrink.
func (f *Framer) Next(c *Command) (ok bool, err error) {
	if f.Limit > 0 && f.Unread() >= prefixSize {
		if size := int(be.Uint32(f.buffer[f.start:])); size > f.Limit {
			return false, f.skipOversize(size, c)
		}
	}
	frame, err := f.NextFrame()
	if frame == nil {
		return false, err
	}
	return true, f.decoder.decode(frame, c)
}

func (f *Framer) skipOversize(size int, c *Command) error {
	unread := f.buffer[f.start:f.end]
	f.lastSize = prefixSize + headerSize(unread)
	if Encoding(unread[4]) > Binary || f.lastSize > min(maxOversizeHeader, size) {
		if _, err := frameSize(unread); err != nil { // its error names gRPC or TLS, if the client speaks those
			return err
		}
		return fmt.Errorf("%w: it announces %d bytes, more than the limit of %d", ErrMalformed, size, f.Limit)
	}
	if f.lastSize > len(unread) {
		return nil
	}
	be.PutUint32(unread, uint32(f.lastSize-4))
	if err := Decode(unread[:f.lastSize], c); err != nil {
		return err
	}
	f.skip = 4 + size
	f.dropSkipped()
	return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrOversize, size, f.Limit)
}

// PeekHeader returns the incomplete frame without its body, if its header has arrived and is valid.
func (f *Framer) PeekHeader() (c *Command, ok bool) {
	unread := f.buffer[f.start:f.end]
	if len(unread) < prefixSize || prefixSize+headerSize(unread) > len(unread) {
		return nil, false
	}
	header := bytes.Clone(unread[:prefixSize+headerSize(unread)]) // Decode changes it
	be.PutUint32(header, uint32(len(header)-4))
	c = new(Command)
	return c, Decode(header, c) == nil
}

// SkipFrame skips the frame whose header PeekHeader has returned.
func (f *Framer) SkipFrame() {
	f.skip = 4 + int(be.Uint32(f.buffer[f.start:]))
	f.dropSkipped()
}

func (f *Framer) dropSkipped() {
	n := min(f.skip, f.Unread())
	f.start, f.skip = f.start+n, f.skip-n
}

// NextFrame is Next without the decoding or the Limit. It returns nil if no whole frame has arrived.
func (f *Framer) NextFrame() (frame []byte, err error) {
	unread := f.buffer[f.start:f.end]
	if len(unread) < prefixSize {
		return nil, nil
	}
	if f.lastSize, err = frameSize(unread); err != nil || f.lastSize > len(unread) {
		return nil, err
	}
	f.start += f.lastSize
	return unread[:f.lastSize:f.lastSize], nil
}

// Size returns the size of the buffer.
func (f *Framer) Size() int { return len(f.buffer) }

// Unread counts the bytes that have arrived and belong to no frame that Next has returned.
func (f *Framer) Unread() int { return f.end - f.start }

// IsFull reports whether the buffer has to grow.
func (f *Framer) IsFull() bool { return f.Unread() == len(f.buffer) }

// IdealSize returns the best size of the buffer for the next read.
func (f *Framer) IdealSize() int {
	switch size := len(f.buffer); {
	case f.IsFull():
		return min(2*size, max(f.lastSize, busyBufferSize))
	case f.end == size && size < busyBufferSize:
		return 2 * size
	case size > busyBufferSize && f.lastSize < busyBufferSize:
		return busyBufferSize
	default:
		return size
	}
}

// MinSize returns the smallest buffer in which reading can go on well.
func (f *Framer) MinSize() int {
	if f.Unread() < firstBufferSize {
		return firstBufferSize
	}
	return min(f.Unread()+f.Unread()/2, f.lastSize)
}

// FrameSize returns the size of the incomplete frame.
func (f *Framer) FrameSize() int { return f.lastSize }

// Shrink lets go of a buffer that is larger than size, which is at least MinSize.
func (f *Framer) Shrink(size int) {
	if size < len(f.buffer) {
		f.resize(size)
	}
}

func (f *Framer) resize(size int) {
	f.moveTo(make([]byte, size))
	if t := f.decoder.template; t != nil {
		t.forgetValues()
	}
}

func (f *Framer) moveTo(buffer []byte) {
	f.buffer, f.start, f.end = buffer, 0, copy(buffer, f.buffer[f.start:f.end])
}

// Space returns the free part of the buffer, for the next read. It first gives the buffer a size, which must exceed Unread.
func (f *Framer) Space(size int) []byte {
	if size != len(f.buffer) {
		f.resize(size)
	} else if f.start > 0 {
		f.moveTo(f.buffer)
	}
	return f.buffer[f.end:]
}

// Advance says that n bytes have been read into Space.
func (f *Framer) Advance(n int) {
	f.end += n
	f.dropSkipped()
}
