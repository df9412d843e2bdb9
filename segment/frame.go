package segment

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"iter"
)

// FrameHeaderSize is the number of bytes before a frame's payload.
const FrameHeaderSize = 16

// A frame header is a checksum, the sync marker, the kind with the payload's length, and a topic id.
const (
	atMarker   = 4
	atKind     = 8
	atTopic    = 12
	lengthMask = 1<<24 - 1
)

// Kind says what a frame's payload is. Only KindBatchHeader has a meaning in this package.
type Kind uint8

// KindBatchHeader is the kind of the frame that opens each batch.
const KindBatchHeader Kind = 1

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A Frame is a view of one frame: its header and its payload.
type Frame []byte

// Kind says what the payload is.
func (f Frame) Kind() Kind { return Kind(f[atKind]) }

// Topic is the id of the topic that the frame belongs to, or 0.
func (f Frame) Topic() uint32 { return be.Uint32(f[atTopic:]) }

// Size is the size that the header announces.
func (f Frame) Size() int { return FrameHeaderSize + int(be.Uint32(f[atKind:])&lengthMask) }

// Payload is all that follows the header.
func (f Frame) Payload() []byte { return f[FrameHeaderSize:] }

// Frames yields the log offset and bytes of each frame in b, which starts at
// offset. It checks nothing, so it is for frames that were just made or checked.
func Frames(b []byte, offset int64) iter.Seq2[int64, Frame] {
	return func(yield func(int64, Frame) bool) {
		for at := 0; at < len(b); {
			end := at + Frame(b[at:]).Size()
			if !yield(offset+int64(at), Frame(b[at:end:end])) {
				return
			}
			at = end
		}
	}
}

// Secrets are a store's random numbers. No client ever sees them, so none can forge a frame in a message body.
type Secrets struct {
	// SyncMarker is in every frame header. After damage, a search for it finds the next frame.
	// Replicas exchange it as JSON.
	SyncMarker uint32 `json:"Mark"`
	// Seed starts every frame's checksum.
	Seed uint32
}

// Seal fills in the header of a frame whose payload is in place.
func (s Secrets) Seal(f Frame, offset int64, kind Kind, topic uint32) {
	be.PutUint32(f[atMarker:], s.SyncMarker)
	be.PutUint32(f[atKind:], uint32(kind)<<24|uint32(len(f)-FrameHeaderSize))
	be.PutUint32(f[atTopic:], topic)
	be.PutUint32(f, s.checksum(f, offset))
}

// ValidFrames yields the frames that pass their checksums in b, which starts at offset. It skips all else.
func (s Secrets) ValidFrames(b []byte, offset int64) iter.Seq2[int64, Frame] {
	return func(yield func(int64, Frame) bool) {
		marker := be.AppendUint32(nil, s.SyncMarker)
		for at := 0; at+FrameHeaderSize <= len(b); {
			skipped := bytes.Index(b[at+atMarker:], marker)
			at += skipped
			if skipped < 0 || at+FrameHeaderSize > len(b) {
				return
			}
			f := s.firstFrame(b[at:], offset+int64(at))
			if f != nil && !yield(offset+int64(at), f) {
				return
			}
			at += max(len(f), 1)
		}
	}
}

// firstFrame returns the valid frame that b begins with, or nil.
func (s Secrets) firstFrame(b []byte, offset int64) Frame {
	if len(b) < FrameHeaderSize {
		return nil
	}
	if f := b[:min(Frame(b).Size(), len(b))]; s.valid(f, offset) {
		return f
	}
	return nil
}

// valid reports whether f is exactly the frame that was sealed at offset.
func (s Secrets) valid(f []byte, offset int64) bool {
	return len(f) >= FrameHeaderSize && s.hasMarker(f) && Frame(f).Size() == len(f) && be.Uint32(f) == s.checksum(f, offset)
}

func (s Secrets) hasMarker(header []byte) bool { return be.Uint32(header[atMarker:]) == s.SyncMarker }

func (s Secrets) checksum(f []byte, offset int64) uint32 {
	const spread = 0x9E3779B97F4A7C15 // 2^64 over the golden ratio: every bit of the offset reaches the top half
	return crc32.Update(s.Seed^uint32(uint64(offset)*spread>>32), castagnoli, f[atMarker:])
}
