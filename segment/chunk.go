package segment

import "github.com/uringmq/uringmq/internal/storage/disk"

// A packed segment covers the same log offsets as a plain one, but its file
// holds them as a dense row of chunks, each compressed or not. A chunk is what one
// batch has of one page of log offsets; padding is not stored. Reading turns the
// chunks back into the bytes that a plain file would hold, with zeros where there is
// no sound chunk, and so all that is said of frames, stamps and recovery holds for both.
//
// There is no index to lose. A chunk's header names its log offset, and can be found
// by its mark from any position, so a reader bisects the file. That is sound because
// the file never holds a chunk of another history: Resume cuts it.

const (
	pageSize        = 64 << 10
	chunkHeaderSize = 20
	// A raw chunk that opens a batch leaves out as many bytes of the stamp as its header
	// takes: those from the mark to the log offset, which the header implies. So a file
	// outgrows its offsets only where a page cuts a batch, by two headers at most.
	pageOverhead = 2 * chunkHeaderSize
	impliedEnd   = atMark + chunkHeaderSize
)

// An encoding says how a chunk is stored.
type encoding uint8

const (
	raw encoding = iota
	rawOpening
	s2Block
	zstdFrame
)

type chunk struct {
	offset         int64
	length, stored int
	encoding       encoding
}

func (c chunk) end() int64 { return c.offset + int64(c.length) }

// capacity is the size of a packed file that nothing compresses in.
func capacity(span int64) int64 { return disk.AlignUp(span+span/1024) + disk.BlockSize }

// A place is a log offset, and the file position of the first chunk from there on.
type place struct{ offset, position int64 }

// reach is a position that no chunk of a lower offset ends beyond.
func (p place) reach(offset int64) int64 {
	distance := max(offset-p.offset, 0)
	return p.position + distance + (distance/pageSize+2)*pageOverhead
}

// chunkMark keeps the top bit of the frames' mark, and differs in all the others.
func (s Secrets) chunkMark() uint32 { return s.Mark ^ (1<<31 - 1) }

// The header's checksum covers only the header. The frames inside have their own.
func (s Secrets) chunkSum(header []byte, f *file, position int64) uint32 {
	return s.checksum(header[:chunkHeaderSize], f.start+position)
}

func (s Secrets) sealChunk(header []byte, c chunk, f *file, position int64) {
	be.PutUint32(header[atMark:], s.chunkMark())
	be.PutUint64(header[8:], uint64(c.offset-f.start)<<24|uint64(c.length))
	be.PutUint32(header[16:], uint32(c.encoding)<<24|uint32(c.stored))
	be.PutUint32(header, s.chunkSum(header, f, position))
}

func (s Secrets) parseChunk(header []byte, f *file, position int64) (c chunk, ok bool) {
	if be.Uint32(header[atMark:]) != s.chunkMark() || be.Uint32(header) != s.chunkSum(header, f, position) {
		return c, false
	}
	extent := be.Uint64(header[8:])
	c = chunk{
		offset: f.start + int64(extent>>24), length: int(extent & lengthMask),
		encoding: encoding(header[16]), stored: int(be.Uint32(header[16:]) & lengthMask),
	}
	return c, 0 < c.length && c.length <= pageSize && c.stored <= c.length && c.offset >= f.start+HeaderSize && c.end() <= f.end
}

// restoreOpening turns a rawOpening chunk's payload into its bytes.
func (s Secrets) restoreOpening(into, payload []byte, offset int64) []byte {
	b := be.AppendUint32(append(into[:0], payload[:atMark]...), s.Mark)
	b = be.AppendUint32(b, uint32(KindStamp)<<24|(StampSize-FrameHeaderSize))
	b = be.AppendUint64(be.AppendUint32(b, 0), uint64(offset))
	return append(b, payload[atMark:]...)
}
