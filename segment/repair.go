package segment

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A Range is the log offsets [From, To).
type Range struct{ From, To int64 }

// Overlaps reports whether the two have an offset in common.
func (r Range) Overlaps(other Range) bool { return r.From < other.To && other.From < r.To }

// ReadRaw returns the durable bytes of a range as they are, sound or not. It ends
// at the segment's end, and after MaxBatchSize bytes.
func (l *Log) ReadRaw(r Range) ([]byte, error) {
	f := l.find(r.From)
	if f == nil {
		return nil, ErrExpired
	}
	base, end := disk.AlignDown(r.From), min(r.To, f.end, r.From+MaxBatchSize)
	if end <= r.From {
		return nil, nil
	}
	blocks := disk.Aligned(int(disk.AlignUp(end) - base))
	u := l.newUnpacker(nil)
	defer u.release()
	err := u.read(f, blocks, base)
	if f.expired.Load() {
		return nil, ErrExpired
	}
	return blocks[r.From-base : end-base], err
}

// soundFrames yields the frames in b, which starts at offset, that pass their checksums.
func (s Secrets) soundFrames(b []byte, offset int64) iter.Seq2[int64, Frame] {
	return func(yield func(int64, Frame) bool) {
		mark := be.AppendUint32(nil, s.Mark)
		for at := 0; at+FrameHeaderSize <= len(b); {
			skipped := bytes.Index(b[at+atMark:], mark)
			if at += skipped; skipped < 0 || at+FrameHeaderSize > len(b) {
				return
			}
			f := Frame(b[at:min(at+Frame(b[at:]).Size(), len(b))])
			if !s.valid(f, offset+int64(at)) {
				at++
				continue
			}
			if !yield(offset+int64(at), f) {
				return
			}
			at += len(f)
		}
	}
}

// SoundFrames yields the frames in another copy's bytes, which start at offset, that pass their checksums.
func (l *Log) SoundFrames(b []byte, offset int64) iter.Seq2[int64, Frame] {
	return l.id.Secrets.soundFrames(b, offset)
}

// Mend durably replaces bytes that a scan has reported as damage with another copy's.
// They lie in one segment, below Witnessed. A crash leaves each sector old or new, and
// the sound bytes that share a sector with them are the same in both.
func (l *Log) Mend(b []byte, offset int64) error {
	if end := offset + int64(len(b)); end > l.Witnessed() {
		return fmt.Errorf("cannot mend the log up to offset %d: it is known to be durable up to %d", end, l.Witnessed())
	}
	return l.overwrite(b, offset, disk.AlignDown(l.durable.Load()))
}

// Extend adds a range to the log, as damage. Like Cut, it comes straight after Open.
func (l *Log) Extend(r Range) error {
	f := l.find(r.From)
	if durable := l.Witnessed(); f == nil || r.To > f.end || r.From != max(durable, f.start+HeaderSize) {
		return fmt.Errorf("cannot add the log offsets %d to %d to a log that ends at %d", r.From, r.To, durable)
	}
	if err := l.tidyPatches(); err != nil {
		return err
	}
	// A plain file may hold what an earlier history left. A packed one has been cut at the log's end.
	zeros := make([]byte, min(r.To-r.From, MaxBatchSize))
	for at := r.From; at < r.To && !f.packed; at += MaxBatchSize {
		if err := l.overwrite(zeros[:min(r.To-at, MaxBatchSize)], at, f.end); err != nil {
			return err
		}
	}
	return l.reshape(func(m *manifest) { m.Durable = r.To })
}

// overwrite writes into a plain file below inPlaceEnd, and into patches elsewhere.
func (l *Log) overwrite(b []byte, offset, inPlaceEnd int64) error {
	l.mendMu.Lock()
	defer l.mendMu.Unlock()
	f := l.find(offset)
	if f == nil {
		return ErrExpired
	}
	if offset < f.start+HeaderSize || offset+int64(len(b)) > f.end {
		return fmt.Errorf("%d bytes at log offset %d do not lie among one segment's batches", len(b), offset)
	}
	release, err := f.hold()
	if err != nil {
		return err
	}
	defer release()
	l.disownStamps(b, offset)
	for len(b) > 0 {
		start := f.patchAt(offset)
		piece := b[:min(int64(len(b)), start+patchSize-offset)]
		end := offset + int64(len(piece))
		if f.packed || end > inPlaceEnd || l.patches.all()[start] > offset-start {
			err = l.writePatch(f, piece, offset)
		} else {
			err = l.writeInPlace(f, piece, offset)
		}
		if err != nil {
			return err
		}
		b, offset = b[len(piece):], end
	}
	return nil
}

// hold keeps the file from being reused for another segment while it is written to.
func (f *file) hold() (release func(), err error) {
	f.readers.Add(1)
	if f.expired.Load() {
		f.readers.Add(-1)
		return nil, ErrExpired
	}
	return func() { f.readers.Add(-1) }, nil
}

// disownStamps clears the fields that are each copy's own, so that another's epoch never passes for this one's.
func (l *Log) disownStamps(b []byte, offset int64) {
	for _, f := range l.id.Secrets.soundFrames(b, offset) {
		if s, ok := parseStamp(f); ok {
			s.epoch, s.durable = 0, 0
			s.seal(f, l.id.Secrets)
		}
	}
}

func (l *Log) writeInPlace(f *file, b []byte, offset int64) error {
	base := disk.AlignDown(offset)
	blocks := disk.Aligned(int(disk.AlignUp(offset+int64(len(b))) - base))
	if err := l.readPlain(f, blocks, base, nil); err != nil {
		return err
	}
	copy(blocks[offset-base:], b)
	return l.writeBlocks(f, blocks, base-f.start)
}

func (l *Log) writeBlocks(f *file, blocks []byte, position int64) error {
	return disk.With(l.disk, f.path, disk.Writable|disk.Direct, func(file disk.File) error {
		if _, err := file.WriteAt(blocks, position); err != nil {
			return err
		}
		return file.Sync()
	})
}

// MendHeader writes the header of the segment at start again if it is damaged, and reports whether it was.
func (l *Log) MendHeader(start int64) (mended bool, err error) {
	f := l.find(start)
	if f == nil {
		return false, ErrExpired
	}
	release, err := f.hold()
	if err != nil {
		return false, err
	}
	defer release()
	_, block, err := l.readHeader(f.start)
	if err != nil {
		return false, err
	}
	if _, err := decodeSheet[segmentHeader](block, segmentMagic); !errors.Is(err, errBadSheet) {
		return false, nil
	}
	header := segmentHeader{Identity: l.id, Start: f.start, Size: f.span(), Span: f.span()}
	header.Identity.Magic = segmentMagic
	if f.packed {
		header.Size = capacity(f.span())
	}
	return true, l.writeBlocks(f, encodeSheet(header), 0)
}

var errStepDone = errors.New("the step is done")

// A checker lists damage, up to the first stamp at or beyond stop.
type checker struct {
	stop, next int64
	damage     []Range
}

func (c *checker) Frame(offset int64, f Frame) error {
	if offset >= c.stop && f.Kind() == KindStamp {
		c.next = offset
		return errStepDone
	}
	return nil
}

func (c *checker) Damage(d Damage, offset int64, _ []byte) {
	c.damage = append(c.damage, Range{offset, offset + d.Length})
}

// Check reads a durable range from the device, in pieces that hold up no commit, and lists its damage.
// It begins at a frame or a segment, and ends early at the first sound stamp from stop on, which is next.
func (l *Log) Check(ctx context.Context, r Range, stop int64) (damage []Range, next int64, err error) {
	s, err := l.newScanner(ctx)
	if err != nil {
		return nil, 0, err
	}
	defer s.close()
	s.readSize = coldPiece
	c := checker{stop: stop, next: r.To}
	if err := s.walk(r.From, r.To, &c); err != nil && !errors.Is(err, errStepDone) {
		return nil, 0, err
	}
	return c.damage, c.next, nil
}

// keepSound shortens a stretch to the batches that pass every checksum. Padding holds nothing, so it is simply cleared.
func (l *Log) keepSound(s *Stretch) {
	var summer frameSummer
	for rest := s.Bytes; len(rest) > 0; {
		batch, _ := parseStamp(rest[:StampSize])
		size := batch.next() - batch.offset
		clear(rest[StampSize+batch.length : size])
		if !batch.describes(rest[:size], l.id.Secrets, &summer) {
			s.Bytes = s.Bytes[:len(s.Bytes)-len(rest)]
			return
		}
		rest = rest[size:]
	}
}
