package segment

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A copy of a log has the same identity, the same segments, and the same batches
// at the same offsets. Only the epoch and the durable offset in its stamps are its own.

// copyPieceSize keeps a read for a copy from holding up commits on the same device.
const copyPieceSize = 256 << 10

// A Stretch is whole batches, as they lie in one segment.
type Stretch struct {
	Offset                   int64
	SegmentStart, SegmentEnd int64
	Bytes                    []byte
}

// End is the log offset after the last batch.
func (s Stretch) End() int64 { return s.Offset + int64(len(s.Bytes)) }

// StretchAt returns the empty stretch that follows a batch boundary.
func (l *Log) StretchAt(offset int64) (Stretch, error) {
	f := l.find(offset)
	if f == nil {
		return Stretch{}, fmt.Errorf("%w: log offset %d", ErrExpired, offset)
	}
	return Stretch{Offset: max(offset, f.start+HeaderSize), SegmentStart: f.start, SegmentEnd: f.end}, nil
}

// ReadStretch reads at least one sound batch from the device, and none beyond the boundary
// at limit. Buffer is aligned, and has MaxBatchSize bytes.
func (l *Log) ReadStretch(ctx context.Context, s *Stretch, limit int64, buffer []byte) error {
	f, base := l.find(s.Offset), disk.AlignDown(s.Offset)
	if f == nil {
		return ErrExpired
	}
	limit = min(limit, f.end, base+int64(len(buffer)))
	end, u := s.Offset, l.newUnpacker(nil)
	defer u.release()
	for have := base; end == s.Offset && have < limit; {
		piece := buffer[have-base : min(have+copyPieceSize, disk.AlignUp(limit))-base]
		if err := errors.Join(ctx.Err(), u.read(f, piece, have)); f.expired.Load() {
			return ErrExpired
		} else if err != nil {
			return err
		}
		for have += int64(len(piece)); end+StampSize <= min(have, limit); {
			batch, ok := l.soundStamp(buffer[end-base:], end)
			if !ok {
				limit = end // reading on would not make it sound
			}
			if !ok || batch.next() > min(have, limit) {
				break
			}
			end = batch.next()
		}
	}
	s.Bytes = buffer[s.Offset-base : end-base]
	l.keepSound(s)
	if len(s.Bytes) == 0 {
		return fmt.Errorf("%w: %v cannot be copied", ErrCorrupt, l.Locate(s.Offset, StampSize))
	}
	return nil
}

func (l *Log) soundStamp(b []byte, offset int64) (stamp, bool) {
	if len(b) < StampSize || !l.id.Secrets.valid(b[:StampSize], offset) {
		return stamp{}, false
	}
	s, ok := parseStamp(b[:StampSize])
	return s, ok && s.offset == offset
}

// A CopiedBatch has passed every checksum.
type CopiedBatch struct {
	Offset int64
	// Bytes are its stamp, its frames and its padding.
	Bytes   []byte
	Padding int
}

// Batches checks a stretch of another node's log, and yields its batches.
func (l *Log) Batches(s Stretch) iter.Seq2[CopiedBatch, error] {
	return func(yield func(CopiedBatch, error) bool) {
		var summer frameSummer
		for at, rest := s.Offset, s.Bytes; len(rest) > 0; {
			batch, ok := l.soundStamp(rest, at)
			size := int(batch.next() - at)
			// The writer relies on what it does itself: it pads what is large, and only to a block's end.
			if !ok || size > len(rest) || batch.next() > s.SegmentEnd || batch.next()-disk.AlignDown(at) > MaxBatchSize ||
				(size >= PadFrom || batch.padding > 0) && batch.next()%disk.BlockSize != 0 || !batch.describes(rest[:size], l.id.Secrets, &summer) {
				yield(CopiedBatch{}, fmt.Errorf("%w: the batch at log offset %d fails its checksums", ErrCorrupt, at))
				return
			}
			if !yield(CopiedBatch{at, rest[:size], batch.padding}, nil) {
				return
			}
			at, rest = batch.next(), rest[size:]
		}
	}
}

// Origin is what a copy takes over from the log that it follows.
type Origin struct {
	StoreID [16]byte
	Secrets Secrets
}

// Origin returns this log's.
func (l *Log) Origin() Origin { return Origin{l.id.StoreID, l.id.Secrets} }

// Incarnation tells this copy from every other, and from what the directory held before it was seeded.
func (l *Log) Incarnation() uint64 { return l.currentManifest().Incarnation }

// WholeFrom is how far a copy that began after the log's start must reach, before it
// has seen a snapshot of all that it missed.
func (l *Log) WholeFrom() int64 { return l.currentManifest().WholeFrom }

// Seed gives up all that the log holds, to copy another from the segment boundary at start.
// Like Cut, it is one update of the manifest, and comes straight after Open.
func (l *Log) Seed(origin Origin, start, wholeFrom int64) error {
	return l.reshape(func(m *manifest) {
		m.Identity.StoreID, m.Identity.Secrets = origin.StoreID, origin.Secrets
		m.Start, m.Limit, m.Durable, m.WholeFrom, m.Incarnation = start, start, start, wholeFrom, random64()
	})
}

// Cut ends the log at a batch boundary that is durable, and drops the segments
// after it. What follows is then of an old epoch, and passes for a torn tail.
func (l *Log) Cut(end int64) error {
	limit := end
	if start, segmentEnd, ok := l.Bounds(end); ok && end > start {
		limit = segmentEnd
	}
	if m := l.currentManifest(); end < m.Start || end > m.Durable {
		return fmt.Errorf("cannot cut the log at offset %d: it is durable from %d to %d", end, m.Start, m.Durable)
	}
	return l.reshape(func(m *manifest) { m.Limit, m.Durable = limit, end })
}

func (l *Log) reshape(change func(*manifest)) error {
	return l.updateManifest(func(m *manifest) {
		change(m)
		m.Epoch++
	})
}
