package segment

import (
	"bytes"
	"hash/crc32"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	// BatchHeaderSize is the size of the frame that opens each batch.
	BatchHeaderSize = FrameHeaderSize + 52
	// MaxBatchSize bounds a batch, with its header and its padding.
	MaxBatchSize = 8 << 20
	// PadFrom is the size from which a batch must be padded to a whole block. A
	// smaller one that is not padded is copied before it is written.
	PadFrom = 256 << 10
)

// BatchLimit bounds the batches of a log with the given segment size.
func BatchLimit(segmentSize int64) int {
	return int(min(MaxBatchSize, disk.AlignDown(segmentSize/2)))
}

// A Batch is frames on their way to the log. A crash keeps all of them or none.
type Batch struct {
	// Offset is the log offset of the batch header.
	Offset int64
	// Blocks starts at the block that holds Offset, with the bytes that are
	// already there. Room for the header, the frames and the padding follow.
	Blocks []byte
	// Length counts the bytes of the frames after the header.
	Length int
	// Committed is the commit watermark to record in the header.
	Committed int64
	// Replicated says that the header came from another node, and that more of that node's batches may follow it.
	Replicated bool

	summer frameSummer
	// For a compressed segment, Seal cuts the batch into chunks. The payloads
	// of those that it compresses lie end to end in payloads.
	chunks   []chunk
	payloads *[]byte
}

// Reset makes b an empty batch at offset, and keeps its memory.
func (b *Batch) Reset(offset int64) {
	*b = Batch{Offset: offset, summer: b.summer, chunks: b.chunks[:0]}
}

// Frames returns the batch's header and its frames.
func (b *Batch) Frames() []byte { return b.bytes()[:BatchHeaderSize+b.Length] }

// End is the log offset after the padding.
func (b *Batch) End() int64 { return disk.AlignDown(b.Offset) + int64(len(b.Blocks)) }

// bytes returns the header, the frames and the padding.
func (b *Batch) bytes() []byte { return b.Blocks[b.Offset%disk.BlockSize:] }

func (b *Batch) slice(from, to int64) []byte { return b.bytes()[from-b.Offset : to-b.Offset] }

// A batchHeader describes the batch that it opens.
type batchHeader struct {
	offset  int64
	length  int // of the frames after the header
	padding int // zeros after the frames
	// framesSum ties the frames to this header, so that a torn batch cannot be
	// completed by frames from an earlier attempt at the same offset.
	framesSum uint32
	// Each replica writes its own epoch number and durable watermark.
	epoch   uint64
	durable int64
	// These two are the same on all replicas. The node that made the batch sets them.
	epochID   uint64
	committed int64
}

func (h batchHeader) framesEnd() int64 { return h.offset + BatchHeaderSize + int64(h.length) }
func (h batchHeader) next() int64      { return h.framesEnd() + int64(h.padding) }
func (h batchHeader) size() int        { return BatchHeaderSize + h.length + h.padding }

func (h batchHeader) seal(f Frame, secrets Secrets) {
	b := be.AppendUint64(f[:FrameHeaderSize], uint64(h.offset))
	b = be.AppendUint32(b, uint32(h.length))
	b = be.AppendUint32(b, uint32(h.padding))
	b = be.AppendUint32(b, h.framesSum)
	b = be.AppendUint64(b, h.epoch)
	b = be.AppendUint64(b, h.epochID)
	b = be.AppendUint64(b, uint64(h.durable))
	b = be.AppendUint64(b, uint64(h.committed))
	secrets.Seal(b, h.offset, KindBatchHeader, 0)
}

// parseBatchHeader reads a frame that has passed its checksum.
func parseBatchHeader(f Frame) (batchHeader, bool) {
	if len(f) != BatchHeaderSize || f.Kind() != KindBatchHeader {
		return batchHeader{}, false
	}
	b := f.Payload()
	h := batchHeader{
		offset:    int64(be.Uint64(b)),
		length:    int(be.Uint32(b[8:])),
		padding:   int(be.Uint32(b[12:])),
		framesSum: be.Uint32(b[16:]),
		epoch:     be.Uint64(b[20:]),
		epochID:   be.Uint64(b[28:]),
		durable:   int64(be.Uint64(b[36:])),
		committed: int64(be.Uint64(b[44:])),
	}
	return h, h.size() <= MaxBatchSize && h.durable <= h.offset
}

// batchHeaderAt returns the valid batch header that b begins with, if there is one.
func (s Secrets) batchHeaderAt(b []byte, offset int64) (batchHeader, bool) {
	h, ok := parseBatchHeader(s.firstFrame(b[:min(len(b), BatchHeaderSize)], offset))
	return h, ok && h.offset == offset
}

// EpochAndCommitted reads a batch header. It returns the Writer.EpochID of the
// writer that made the batch, and how far that writer had committed the log.
func EpochAndCommitted(f Frame) (epochID uint64, committed int64) {
	h, _ := parseBatchHeader(f)
	return h.epochID, h.committed
}

// matches reports whether b, which starts with the header, is its batch to the last byte.
func (h batchHeader) matches(b []byte, secrets Secrets, summer *frameSummer) bool {
	frames := b[BatchHeaderSize:][:h.length]
	for at := 0; at < len(frames); {
		f := secrets.firstFrame(frames[at:], h.offset+BatchHeaderSize+int64(at))
		if f == nil {
			return false
		}
		at += len(f)
	}
	return summer.sum(frames) == h.framesSum && isZero(b[BatchHeaderSize+h.length:])
}

// frameSummer computes a checksum over the checksums of a batch's frames.
type frameSummer struct{ sums []byte }

func (s *frameSummer) sum(frames []byte) uint32 {
	s.sums = s.sums[:0]
	for _, f := range Frames(frames, 0) {
		s.sums = append(s.sums, f[:atMarker]...)
	}
	return crc32.Checksum(s.sums, castagnoli)
}

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }
