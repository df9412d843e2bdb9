package segment

import (
	"bytes"
	"context"
	"errors"
	"io/fs"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A Visitor receives what a scan finds, in log order. The bytes are valid only
// during the call.
type Visitor interface {
	// Frame receives every sound frame.
	Frame(offset int64, f Frame) error
	// Damage receives a stretch of durable data with no sound frame. Remains
	// are its first bytes, which prove nothing.
	Damage(d Damage, offset int64, remains []byte)
}

const (
	scanReadSize  = 4 << 20
	scanPieceSize = 512 << 10
	remainsSize   = 256
)

// ErrExpired means that a scan was overtaken by retention.
var ErrExpired = errors.New("the segment has expired")

// A scanner reads the log from the device, through a window that slides forward.
// After a failure it finds nothing, and err says why.
type scanner struct {
	log    *Log
	reader *unpacker
	ctx    context.Context
	err    error
	buffer *disk.Buffer
	start  int64 // the log offset of window
	window []byte
	summer frameSummer
	// readSize is how far the window reaches, at least.
	readSize int64
}

func (l *Log) newScanner(ctx context.Context) (*scanner, error) {
	buffer, err := disk.NewBuffer(MaxBatchSize + 2*disk.BlockSize)
	return &scanner{log: l, reader: l.newUnpacker(nil), ctx: ctx, buffer: buffer, readSize: scanReadSize}, err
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
		if s.err = s.slide(f, disk.AlignDown(offset), disk.AlignUp(offset+int64(n))); s.err != nil {
			return nil
		}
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

// skipHeader moves an offset that is inside a segment's header past it.
func (s *scanner) skipHeader(offset int64) int64 {
	if f := s.log.find(offset); f != nil {
		return max(offset, f.start+HeaderSize)
	}
	return offset
}

// frame returns the sound frame at offset, or nil.
func (s *scanner) frame(offset int64) Frame {
	secrets := s.log.id.Secrets
	if header := s.read(offset, FrameHeaderSize); header != nil && secrets.marks(header) {
		if f := s.read(offset, Frame(header).Size()); secrets.valid(f, offset) {
			return f
		}
	}
	return nil
}

// search returns the offset of the first sound frame in [from, to), or to.
func (s *scanner) search(from, to int64) int64 {
	mark := be.AppendUint32(nil, s.log.id.Secrets.Mark)
	for at := from; at < to && s.err == nil; {
		f := s.log.find(at)
		if f == nil {
			break
		}
		b := s.read(at, int(min(f.end-at, to-at+FrameHeaderSize, scanPieceSize)))
		if len(b) < FrameHeaderSize {
			at = f.end
		} else if i := bytes.Index(b[atMark:], mark); i < 0 {
			at += int64(len(b) - FrameHeaderSize + 1)
		} else if at += int64(i); at < to && s.frame(at) != nil {
			return at
		} else {
			at++
		}
	}
	return to
}

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

// walk visits the durable frames in [from, to) and steps over damage. From is
// the offset of a frame.
func (s *scanner) walk(from, to int64, v Visitor) error {
	batch := stamp{offset: -StampSize - 1} // the last sound stamp
	for at := from; s.err == nil; {
		if at == batch.framesEnd() {
			at = batch.next()
		}
		stampDue := at == batch.next() || at == from || s.skipHeader(at) != at
		if at = s.skipHeader(at); at >= to {
			break
		}
		if f := s.frame(at); f != nil {
			if next, ok := parseStamp(f); ok {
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
		inBatch := at < batch.framesEnd()
		if inBatch {
			stop = batch.framesEnd()
		}
		resume := s.search(at+1, min(stop, to))
		// Without their stamp, zeros up to a block's end are taken for padding.
		b := s.read(at, int(min(resume-at, MaxBatchSize)))
		if s.err == nil && (inBatch || stampDue || resume%disk.BlockSize != 0 || !isZero(b)) {
			v.Damage(s.log.Locate(at, resume-at), at, b[:min(len(b), remainsSize)])
		}
		at = resume
	}
	return s.err
}

// Scan visits the frames in [from, to), all of which were written in full.
// From is the offset of a frame or a segment.
func (l *Log) Scan(ctx context.Context, from, to int64, v Visitor) error {
	s, err := l.newScanner(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	return s.walk(from, to, v)
}
