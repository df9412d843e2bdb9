package segment

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A replica of a log has the same identity, the same segments, and the same batches at the
// same offsets. Only the epoch and the durable watermark in its batch headers are its own.

// A BatchRange is whole batches, as they lie in one segment. It is the unit of replication.
type BatchRange struct {
	Offset                   int64
	SegmentStart, SegmentEnd int64
	Bytes                    []byte
}

// End is the log offset after the last batch.
func (s BatchRange) End() int64 { return s.Offset + int64(len(s.Bytes)) }

// BatchRangeAt returns the empty range that follows a batch boundary.
func (r *Reader) BatchRangeAt(offset int64) (BatchRange, error) {
	f := r.log.find(offset)
	if f == nil {
		return BatchRange{}, fmt.Errorf("%w: log offset %d", ErrExpired, offset)
	}
	return BatchRange{Offset: max(offset, f.firstBatch()), SegmentStart: f.start, SegmentEnd: f.end}, nil
}

// ReadBatches fills a range from the device with at least one valid batch, and none
// beyond the batch boundary at limit. Buffer is aligned, and has MaxBatchSize bytes.
func (r *Reader) ReadBatches(ctx context.Context, s *BatchRange, limit int64, buffer []byte) error {
	l := r.log
	f, base := l.find(s.Offset), disk.AlignDown(s.Offset)
	if f == nil {
		return ErrExpired
	}
	limit = min(limit, f.end, base+int64(len(buffer)))
	reader := l.newFileReader(nil)
	defer reader.release()
	end := s.Offset // of the whole batches that have been read
	for have := base; end == s.Offset && have < limit; {
		piece := buffer[have-base : min(have+coldReadSize, disk.AlignUp(limit))-base]
		err := errors.Join(ctx.Err(), reader.read(f, piece, have))
		if f.expired.Load() {
			return ErrExpired
		} else if err != nil {
			return err
		}
		have += int64(len(piece))
		for end+BatchHeaderSize <= min(have, limit) {
			h, ok := l.id.Secrets.batchHeaderAt(buffer[end-base:], end)
			if !ok {
				limit = end // reading on would not make the header valid
			}
			if !ok || h.next() > min(have, limit) {
				break
			}
			end = h.next()
		}
	}
	s.Bytes = validPrefix(buffer[s.Offset-base:end-base], l.id.Secrets)
	if len(s.Bytes) == 0 {
		return fmt.Errorf("%w: %v cannot be replicated", ErrCorrupt, l.Locate(s.Offset, BatchHeaderSize))
	}
	return nil
}

// validPrefix cuts batches with valid headers short at the first that fails a checksum.
// Damage to padding loses nothing, so padding is simply cleared.
func validPrefix(batches []byte, secrets Secrets) []byte {
	var summer frameSummer
	for at := 0; at < len(batches); {
		h, _ := parseBatchHeader(batches[at:][:BatchHeaderSize])
		b := batches[at:][:h.size()]
		clear(b[BatchHeaderSize+h.length:])
		if !h.matches(b, secrets, &summer) {
			return batches[:at]
		}
		at += len(b)
	}
	return batches
}

// A VerifiedBatch came from another node, and has passed every checksum.
type VerifiedBatch struct {
	Offset int64
	// Bytes are its header, its frames and its padding.
	Bytes   []byte
	Padding int
}

// Frames are those of the batch, without its header.
func (b VerifiedBatch) Frames() []byte { return b.Bytes[BatchHeaderSize : len(b.Bytes)-b.Padding] }

// Verify yields the batches of a range that came from another node. It ends with an error at the first that is not valid.
func (s BatchRange) Verify(secrets Secrets) iter.Seq2[VerifiedBatch, error] {
	return func(yield func(VerifiedBatch, error) bool) {
		var summer frameSummer
		for at, rest := s.Offset, s.Bytes; len(rest) > 0; {
			h, ok := secrets.batchHeaderAt(rest, at)
			if !ok || h.size() > len(rest) || !isWritable(h, s.SegmentEnd) || !h.matches(rest[:h.size()], secrets, &summer) {
				yield(VerifiedBatch{}, fmt.Errorf("%w: the batch at log offset %d fails its checksums", ErrCorrupt, at))
				return
			}
			if !yield(VerifiedBatch{at, rest[:h.size()], h.padding}, nil) {
				return
			}
			at, rest = h.next(), rest[h.size():]
		}
	}
}

// isWritable reports whether a batch has the shape that the Writer relies on: it
// fits its segment and a write buffer, and if it is large or padded, it ends with a block.
func isWritable(h batchHeader, segmentEnd int64) bool {
	fits := h.next() <= segmentEnd && h.next()-disk.AlignDown(h.offset) <= MaxBatchSize
	return fits && (h.size() < PadFrom && h.padding == 0 || h.next()%disk.BlockSize == 0)
}
