package server

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

// What HTTP/2 and gRPC fix about frames.
const (
	preface         = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	frameHeaderSize = 9
	// maxFrameSize is the largest payload that grpc-go offers to take.
	maxFrameSize = 16 << 10

	frameData, frameHeaders, frameReset = 0, 1, 3
	flagEndStream, flagPadded           = 0x1, 0x8

	// prefixSize is that of the flag and the length before each message.
	prefixSize = 5
)

// minPurge is how many streams a frameReader tracks before it looks for those that grpc-go has ended.
const minPurge = 16

var errMalformed = errors.New("it does not speak gRPC")

// A frameReader passes a client's frames to grpc-go, and tells each call the size of its next request.
// No Read goes beyond a frame, so when grpc-go begins a call, that call's headers are the last that have passed.
type frameReader struct {
	in *bufio.Reader
	// left is what remains of the present frame.
	left       int
	hasPreface bool
	// These describe the last frame of headers.
	lastStream  uint32
	lastIsEnded bool
	// streams has those on which the client may send more.
	streams map[uint32]*inbox
	purgeAt int
}

func newFrameReader(from io.Reader) *frameReader {
	return &frameReader{in: bufio.NewReaderSize(from, 2*maxFrameSize), streams: map[uint32]*inbox{}, purgeAt: minPurge}
}

func (f *frameReader) Read(b []byte) (n int, err error) {
	if f.left == 0 {
		if f.left, err = f.next(); err != nil {
			return 0, err
		}
	}
	n, err = f.in.Read(b[:min(len(b), f.left)])
	f.left -= n
	return n, err
}

// next waits for a whole frame, looks into it, and returns its size.
func (f *frameReader) next() (int, error) {
	if !f.hasPreface {
		return len(preface), f.checkPreface()
	}
	header, err := f.in.Peek(frameHeaderSize)
	if err != nil {
		return 0, err
	}
	size, kind, flags := int(binary.BigEndian.Uint32(header)>>8), header[3], header[4]
	stream := binary.BigEndian.Uint32(header[5:]) &^ (1 << 31)
	if size > maxFrameSize {
		return 0, fmt.Errorf("%w: a frame has %d bytes, more than the limit of %d", errMalformed, size, maxFrameSize)
	}
	frame, err := f.in.Peek(frameHeaderSize + size)
	if err != nil {
		return 0, err
	}
	switch kind {
	case frameHeaders:
		f.lastStream, f.lastIsEnded = stream, flags&flagEndStream != 0
	case frameReset:
		delete(f.streams, stream)
	case frameData:
		err = f.noteData(stream, flags, frame[frameHeaderSize:])
	}
	return len(frame), err
}

func (f *frameReader) checkPreface() error {
	f.hasPreface = true
	opening, err := f.in.Peek(len("PRI"))
	if err == nil && string(opening) != preface[:len(opening)] {
		return fmt.Errorf("%w: clients of Remoting need the name server's address, and this port is not for HTTP/1", errMalformed)
	}
	return err
}

func (f *frameReader) noteData(stream uint32, flags byte, payload []byte) error {
	in := f.streams[stream]
	if in == nil { // grpc-go drops it.
		return nil
	}
	if flags&flagPadded != 0 {
		if len(payload) == 0 || int(payload[0]) >= len(payload) {
			return fmt.Errorf("%w: a frame is shorter than its padding", errMalformed)
		}
		payload = payload[1 : len(payload)-int(payload[0])]
	}
	isLast := flags&flagEndStream != 0
	if isLast {
		delete(f.streams, stream)
	}
	return in.note(payload, isLast)
}

// open returns the inbox of the call whose headers have just passed. Done is closed when that call ends.
func (f *frameReader) open(done <-chan struct{}, isStreaming bool) *inbox {
	in := &inbox{done: done, isStreaming: isStreaming, changed: wait.NewSignal(), isEnded: f.lastIsEnded}
	if in.isEnded {
		in.changed.Raise()
		return in
	}
	if len(f.streams) >= f.purgeAt {
		maps.DeleteFunc(f.streams, func(_ uint32, other *inbox) bool { return other.isDone() })
		f.purgeAt = max(2*len(f.streams), minPurge)
	}
	f.streams[f.lastStream] = in
	return in
}

// An inbox describes the requests that have begun to arrive on one stream. Their bytes are with grpc-go.
type inbox struct {
	done        <-chan struct{}
	isStreaming bool
	// changed is raised while there may be something for take.
	changed wait.Signal

	// The connection's reader has seen so much of the next prefix, or else awaits so much of the last request.
	prefix       [prefixSize]byte
	prefixLength int
	missing      int64

	mu           sync.Mutex
	begun, taken int
	lastSize     int64
	isEnded      bool
}

func (in *inbox) isDone() bool {
	select {
	case <-in.done:
		return true
	default:
		return false
	}
}

// note takes the stream's next bytes.
func (in *inbox) note(data []byte, isLast bool) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.isEnded = isLast
	for len(data) > 0 {
		if in.missing > 0 {
			skipped := min(in.missing, int64(len(data)))
			data, in.missing = data[skipped:], in.missing-skipped
			continue
		}
		if in.begun > 0 && !in.isStreaming { // Nobody would read it, and no reservation covers it.
			return fmt.Errorf("%w: it has sent a second request in a call that takes one", errMalformed)
		}
		copied := copy(in.prefix[in.prefixLength:], data)
		data, in.prefixLength = data[copied:], (in.prefixLength+copied)%prefixSize
		if in.prefixLength == 0 {
			in.missing = int64(binary.BigEndian.Uint32(in.prefix[1:]))
			in.begun, in.lastSize = in.begun+1, in.missing
		}
	}
	if in.begun > in.taken || in.isEnded {
		in.changed.Raise()
	}
	return nil
}

// take returns a bound on the size of the next request, or io.EOF if there will be none.
func (in *inbox) take() (size int64, isWhole bool, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.begun > in.taken:
	case in.isEnded:
		return 0, false, io.EOF
	default:
		return 0, false, ErrNothingYet
	}
	in.taken++
	if in.isStreaming && (in.begun > in.taken || in.isEnded) {
		in.changed.Raise()
	}
	if in.begun > in.taken { // Another has begun behind it, so it has fitted in the window.
		return streamWindow, true, nil
	}
	return in.lastSize, in.missing == 0, nil
}
