package segment

import "hash/crc32"

const (
	// StampSize is the size of the frame that opens each batch.
	StampSize = FrameHeaderSize + 52
	// MaxBatchSize bounds a batch, with its stamp and its padding.
	MaxBatchSize = 8 << 20
)

// BatchLimit bounds the batches of a log with the given segment size.
func BatchLimit(segmentSize int64) int {
	return int(min(MaxBatchSize, segmentSize/2&^(HeaderSize-1)))
}

// A stamp describes the batch that it opens.
type stamp struct {
	offset  int64
	length  int // of the frames after the stamp
	padding int // zeros after the frames
	// framesSum ties the frames to this stamp, so that a torn batch cannot be
	// completed by frames from an earlier attempt at the same offset.
	framesSum uint32
	epoch     uint64
	durable   int64
	// These two stay as the node that made the batch set them.
	tenure    uint64
	committed int64
}

func (s stamp) framesEnd() int64 { return s.offset + StampSize + int64(s.length) }
func (s stamp) next() int64      { return s.framesEnd() + int64(s.padding) }

func (s stamp) seal(f Frame, secrets Secrets) {
	b := be.AppendUint64(f[:FrameHeaderSize], uint64(s.offset))
	b = be.AppendUint32(b, uint32(s.length))
	b = be.AppendUint32(b, uint32(s.padding))
	b = be.AppendUint32(b, s.framesSum)
	b = be.AppendUint64(b, s.epoch)
	b = be.AppendUint64(b, s.tenure)
	b = be.AppendUint64(b, uint64(s.durable))
	b = be.AppendUint64(b, uint64(s.committed))
	secrets.Seal(b, s.offset, KindStamp, 0)
}

// parseStamp reads a frame that has passed its checksum.
func parseStamp(f Frame) (stamp, bool) {
	if len(f) != StampSize || f.Kind() != KindStamp {
		return stamp{}, false
	}
	b := f.Payload()
	s := stamp{
		offset:    int64(be.Uint64(b)),
		length:    int(be.Uint32(b[8:])),
		padding:   int(be.Uint32(b[12:])),
		framesSum: be.Uint32(b[16:]),
		epoch:     be.Uint64(b[20:]),
		tenure:    be.Uint64(b[28:]),
		durable:   int64(be.Uint64(b[36:])),
		committed: int64(be.Uint64(b[44:])),
	}
	return s, StampSize+s.length+s.padding <= MaxBatchSize && s.durable <= s.offset
}

// StampMarks returns who wrote a stamp's batch, and how far that writer had committed the log by then.
func StampMarks(f Frame) (tenure uint64, committed int64) {
	s, _ := parseStamp(f)
	return s.tenure, s.committed
}

// describes reports whether b, which starts with the stamp, is its batch to the last byte.
func (s stamp) describes(b []byte, secrets Secrets, summer *frameSummer) bool {
	frames := b[StampSize:][:s.length]
	for at := 0; at < len(frames); {
		rest := frames[at:]
		if len(rest) < FrameHeaderSize || Frame(rest).Size() > len(rest) || !secrets.valid(rest[:Frame(rest).Size()], s.offset+StampSize+int64(at)) {
			return false
		}
		at += Frame(rest).Size()
	}
	return summer.sum(frames) == s.framesSum && isZero(b[StampSize+s.length:])
}

// frameSummer computes a checksum over the checksums of a batch's frames.
type frameSummer struct{ sums []byte }

func (s *frameSummer) sum(frames []byte) uint32 {
	s.sums = s.sums[:0]
	for _, f := range Frames(frames, 0) {
		s.sums = append(s.sums, f[:atMark]...)
	}
	return crc32.Checksum(s.sums, castagnoli)
}
