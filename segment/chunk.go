package segment

// A compressed segment covers the same log offsets as a plain one, but its file holds
// them as a dense sequence of chunks. The log offsets are divided into pages of 64 KiB, and
// a chunk is the part of one batch that lies in one page. Padding is not stored.
//
// Reading turns the chunks back into the bytes that a plain file would hold, with zeros
// where there is no valid chunk. So frames, batches and recovery are the same for both layouts.
//
// There is no index to lose. A chunk's header names its log offset, and its marker can be
// found from any position, so a reader bisects the file. That works because the file
// never holds a chunk of another history: Resume truncates it at the log's end.

const (
	pageSize        = 64 << 10
	chunkHeaderSize = 20
	// pageOverhead is the most by which a page grows: two chunk headers, where its
	// bounds cut a batch. The header of a batch's first chunk is free; see rawFirst.
	pageOverhead = 2 * chunkHeaderSize
	// impliedEnd is the end of the bytes that rawFirst leaves out.
	impliedEnd = atMarker + chunkHeaderSize
)

// An encoding says how a chunk is stored.
type encoding uint8

const (
	raw encoding = iota
	// rawFirst is raw for the first chunk of a batch. It leaves out the batch header's bytes from
	// the sync marker to the log offset, which the chunk header implies and is just as long as.
	rawFirst
	s2Block
	zstdFrame
)

type chunk struct {
	offset int64
	// length counts log offsets, and stored the bytes of the payload.
	length, stored int
	encoding       encoding
}

func (c chunk) end() int64 { return c.offset + int64(c.length) }

// size is the room that the chunk takes in its file.
func (c chunk) size() int64 { return int64(chunkHeaderSize + c.stored) }

// chunkMarker keeps the top bit of the frames' sync marker, and differs in all the others.
func (s Secrets) chunkMarker() uint32 { return s.SyncMarker ^ (1<<31 - 1) }

// chunkSum covers only the header. The frames inside have their own checksums.
func (s Secrets) chunkSum(header []byte, f *file, position int64) uint32 {
	return s.checksum(header[:chunkHeaderSize], f.start+position)
}

func (s Secrets) sealChunk(header []byte, c chunk, f *file, position int64) {
	be.PutUint32(header[atMarker:], s.chunkMarker())
	be.PutUint64(header[8:], uint64(c.offset-f.start)<<24|uint64(c.length))
	be.PutUint32(header[16:], uint32(c.encoding)<<24|uint32(c.stored))
	be.PutUint32(header, s.chunkSum(header, f, position))
}

func (s Secrets) parseChunk(header []byte, f *file, position int64) (c chunk, ok bool) {
	if be.Uint32(header[atMarker:]) != s.chunkMarker() || be.Uint32(header) != s.chunkSum(header, f, position) {
		return c, false
	}
	extent := be.Uint64(header[8:])
	c = chunk{
		offset: f.start + int64(extent>>24), length: int(extent & lengthMask),
		encoding: encoding(header[16]), stored: int(be.Uint32(header[16:]) & lengthMask),
	}
	return c, 0 < c.length && c.length <= pageSize && c.stored <= c.length && c.offset >= f.firstBatch() && c.end() <= f.end
}

// decodeRawFirst puts back the bytes that rawFirst leaves out.
func (s Secrets) decodeRawFirst(into, payload []byte, offset int64) []byte {
	b := be.AppendUint32(append(into[:0], payload[:atMarker]...), s.SyncMarker)
	b = be.AppendUint32(b, uint32(KindBatchHeader)<<24|(BatchHeaderSize-FrameHeaderSize))
	b = be.AppendUint64(be.AppendUint32(b, 0), uint64(offset))
	return append(b, payload[atMarker:]...)
}
