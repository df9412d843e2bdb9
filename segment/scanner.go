package segment

import (
	"bytes"
	"context"
	"errors"
	"io/fs"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A Visitor receives what a scan finds, in log order. The bytes are valid only during the call.
type Visitor interface {
	// Frame receives every valid frame.
	Frame(offset int64, f Frame) error
	// Damage receives a range of durable data with no valid frame. Remains
	// are its first bytes, which may hint at what was lost but prove nothing.
	Damage(d Damage, offset int64, remains []byte)
}

const (
	scanReadSize  = 4 << 20
	scanPieceSize = 512 << 10
	remainsSize   = 256
)

// ErrExpired means that retention has dropped the segment that was to be read.
var ErrExpired = errors.New("the segment has expired")

// Scan visits the frames in [from, to), all of which were written in full.
// From is the offset of a frame or a segment.
func (r *Reader) Scan(ctx context.Context, from, to int64, v Visitor) error {
	s, err := newScanner(ctx, r.log)
	if err != nil {
		return err
	}
	defer s.close()
	return s.walk(from, to, v)
}

// A scanner reads the log from the device, through a window that slides forward.
// After a failure it finds nothing, and err says why.
type scanner struct {
	log    *Log
	reader *fileReader
	ctx    context.Context
	err    error
	buffer *disk.Buffer
	start  int64 // the log offset of window
	window []byte
	summer frameSummer
	// readSize is the least that the window holds after a slide.
	readSize int64
}

func newScanner(ctx context.Context, l *Log) (*scanner, error) {
	buffer, err := disk.NewBuffer(MaxBatchSize + 2*disk.BlockSize)
	return &scanner{log: l, reader: l.newFileReader(nil), ctx: ctx, buffer: buffer, readSize: scanReadSize}, err
}

func (s *scanner) close() {
	s.reader.release()
	s.buffer.Free()
}

// read returns the n bytes at offset, or nil if they are not all in one segment.
func (s *scanner) read(offset int64, n int) []byte {
	f := s.log.find(offset)
	if f == nil && offset < s.log.Start() {
		s.err = ErrExpired
	}
	if s.err != nil || f == nil || n > MaxBatchSize || offset+int64(n) > f.end {
		return nil
	}
	if offset < s.start || offset+int64(n) > s.start+int64(len(s.window)) {
		s.err = s.slide(f, disk.AlignDown(offset), disk.AlignUp(offset+int64(n)))
	}
	if s.err != nil {
		return nil
	}
	return s.window[offset-s.start:][:n]
}

func (s *scanner) slide(f *file, from, to int64) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	have := 0
	if from >= s.start && from < s.start+int64(len(s.window)) {
		have = copy(s.buffer.Bytes, s.window[from-s.start:])
	}
	s.start, s.window = from, s.buffer.Bytes[:min(max(to, from+s.readSize), f.end)-from]
	err := s.reader.read(f, s.window[have:], from+int64(have))
	if f.expired.Load() || errors.Is(err, fs.ErrNotExist) && f.end <= s.log.Start() {
		return ErrExpired
	}
	return err
}

// skipSegmentHeader moves an offset that is inside a segment's header past it.
func (s *scanner) skipSegmentHeader(offset int64) int64 {
	if f := s.log.find(offset); f != nil {
		return max(offset, f.firstBatch())
	}
	return offset
}

// frame returns the valid frame at offset, or nil.
func (s *scanner) frame(offset int64) Frame {
	secrets := s.log.id.Secrets
	if header := s.read(offset, FrameHeaderSize); header != nil && secrets.hasMarker(header) {
		if f := s.read(offset, Frame(header).Size()); secrets.valid(f, offset) {
			return f
		}
	}
	return nil
}

// search returns the offset of the first valid frame in [from, to), or to.
func (s *scanner) search(from, to int64) int64 {
	marker := be.AppendUint32(nil, s.log.id.Secrets.SyncMarker)
	for at := from; at < to && s.err == nil; {
		f := s.log.find(at)
		if f == nil {
			break
		}
		b := s.read(at, int(min(f.end-at, to-at+FrameHeaderSize, scanPieceSize)))
		if len(b) < FrameHeaderSize {
			at = f.end
			continue
		}
		i := bytes.Index(b[atMarker:], marker)
		if i < 0 {
			at += int64(len(b) - FrameHeaderSize + 1)
			continue
		}
		at += int64(i)
		if at < to && s.frame(at) != nil {
			return at
		}
		at++
	}
	return to
}

// walk visits the durable frames in [from, to) and steps over damage. From is the offset of a frame or a segment.
func (s *scanner) walk(from, to int64, v Visitor) error {
	// batch is the last valid batch header. Until there is one, it ends before any offset.
	batch := batchHeader{offset: -BatchHeaderSize - 1}
	for at := from; s.err == nil; {
		if at == batch.framesEnd() {
			at = batch.next()
		}
		frameExpected := at == batch.next() || at == from || s.skipSegmentHeader(at) != at
		at = s.skipSegmentHeader(at)
		if at >= to {
			break
		}
		if f := s.frame(at); f != nil {
			if next, ok := parseBatchHeader(f); ok {
				batch = next
			}
			if err := v.Frame(at, f); err != nil {
				return err
			}
			at += int64(len(f))
			continue
		}
		_, stop, ok := s.log.Bounds(at)
		if !ok {
			break
		}
		if at < batch.framesEnd() {
			stop, frameExpected = batch.framesEnd(), true
		}
		resume := s.search(at+1, min(stop, to))
		b := s.read(at, int(min(resume-at, MaxBatchSize)))
		// Where the batch header is lost, zeros up to a block's end are taken for the batch's padding.
		isPadding := !frameExpected && resume%disk.BlockSize == 0 && isZero(b)
		if s.err == nil && !isPadding {
			v.Damage(s.log.Locate(at, resume-at), at, b[:min(len(b), remainsSize)])
		}
		at = resume
	}
	return s.err
}
