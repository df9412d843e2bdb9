package segment

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	// probeSize is enough to find a chunk header from any position among chunks.
	probeSize = pageSize + 2*disk.BlockSize
	// minFetch keeps a walk from making many tiny reads when it has guessed too short.
	minFetch = 16 << 10
)

// A fileReader reads the log's bytes from the device, and hides how they are stored: it decompresses
// chunks and applies patches. It is for one goroutine. After a failure it finds no chunks, and err says why.
type fileReader struct {
	log      *Log
	throttle *throttle
	// The remaining fields are about one compressed file.
	file *file
	err  error

	// window is the part of buffer that holds the file's bytes from position base on.
	buffer, window []byte
	base           int64
	// plain holds the bytes of decoded, the last chunk that was not raw.
	plain   []byte
	decoded chunk
	zstd    *zstd.Decoder
	// No chunk begins at the positions [emptyFrom, emptyTo). Without this, each read
	// in a file's unused end would search it again from the last chunk on.
	emptyFrom, emptyTo int64
}

// newFileReader returns a reader to release. It takes no memory until it meets a compressed segment.
func (l *Log) newFileReader(throttle *throttle) *fileReader {
	r, ok := l.fileReaders.Get().(*fileReader)
	if !ok {
		r = &fileReader{log: l}
	}
	r.throttle = throttle
	return r
}

func (r *fileReader) release() {
	r.file = nil
	r.log.fileReaders.Put(r)
}

// readAt is fileReader.read for a single read.
func (l *Log) readAt(f *file, b []byte, offset int64, throttle *throttle) error {
	r := l.newFileReader(throttle)
	defer r.release()
	return r.read(f, b, offset)
}

// read fills b with the log from offset on, all of it in f. For a plain segment, b and offset must be aligned.
func (r *fileReader) read(f *file, b []byte, offset int64) (err error) {
	if f.compressed {
		err = r.decompress(f, b, offset)
	} else {
		err = readBlocks(r.log.disk, f, b, offset-f.start, r.throttle)
	}
	if err != nil {
		return err
	}
	return r.log.patches.overlay(f, b, offset)
}

// readBlocks fills b with the file's own bytes from position on.
func readBlocks(d *disk.Disk, f *file, b []byte, position int64, throttle *throttle) error {
	var reads []disk.Op
	for piece := range slices.Chunk(b, coldReadSize) {
		reads = append(reads, disk.Op{Buf: piece, Offset: position})
		position += int64(len(piece))
	}
	together := max(len(reads), 1)
	if throttle.writerIsBusy() {
		together = 1
	}
	for ops := range slices.Chunk(reads, together) {
		size := (len(ops)-1)*coldReadSize + len(ops[len(ops)-1].Buf)
		if err := throttle.read(size, func() error { return d.ReadBatch(f.path, ops) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *fileReader) switchTo(f *file) {
	if r.buffer == nil {
		r.buffer, r.plain = disk.Aligned(coldReadSize), make([]byte, 0, pageSize)
	}
	if r.file != f {
		r.file, r.err, r.window, r.decoded, r.emptyFrom, r.emptyTo = f, nil, nil, chunk{}, 0, 0
	}
}

// decompress leaves zeros where there is no valid chunk.
func (r *fileReader) decompress(f *file, b []byte, offset int64) error {
	r.switchTo(f)
	filled, end := offset, offset+int64(len(b))
	r.walk(r.seek(offset), end, func(c chunk, position int64) {
		if c.end() <= offset {
			return
		}
		if plain := r.decode(c, position); plain != nil {
			from := max(c.offset, offset)
			clear(b[filled-offset : from-offset])
			filled = from + int64(copy(b[from-offset:], plain[from-c.offset:]))
		}
	})
	clear(b[filled-offset:])
	return r.err
}

// seek returns a point at or shortly before offset. It interpolates, and every third probe bisects
// in case the guesses are poor. A probe that finds no chunk is taken for the file's end.
// If it met damage instead, the point is only further back than it need be.
func (r *fileReader) seek(offset int64) seekPoint {
	low, high := r.log.seekIndex.atOrBefore(r.file, offset), r.log.seekIndex.after(r.file, offset)
	high.position = min(high.position, low.maxPosition(offset), r.file.stored.Load())
	for probes := 0; offset-low.offset >= 2*pageSize && high.position-low.position > probeSize && r.err == nil; probes++ {
		at := (low.position + high.position) / 2
		if probes%3 != 2 {
			at = min(max(interpolate(low, high, offset)-probeSize/2, low.position+1), high.position-probeSize/2)
		}
		switch c, position, ok := r.nextChunk(at, at+probeSize, at+probeSize); {
		case !ok:
			high.position = at
		case c.offset > offset:
			high = seekPoint{c.offset, at}
		default:
			low = seekPoint{c.offset, position}
		}
	}
	return low
}

// walk visits the valid chunks from a point on that begin below the log offset end, and returns the point after the last.
func (r *fileReader) walk(at seekPoint, end int64, visit func(c chunk, position int64)) seekPoint {
	high := r.log.seekIndex.after(r.file, end-1)
	pageEnd := r.file.alignDown(end-1, pageSize) + pageSize
	readTo := interpolate(at, high, min(pageEnd, high.offset))
	for at.offset < end {
		c, position, ok := r.nextChunk(at.position, at.maxPosition(end), readTo)
		if !ok || c.offset >= end {
			break
		}
		if c.offset >= at.offset { // a chunk that goes backwards is not part of this history
			visit(c, position)
			at.offset = c.end()
		}
		at.position = position + c.size()
	}
	return at
}

// nextChunk returns the first valid chunk at the positions [from, to). If it has to read, it reads on to readTo.
func (r *fileReader) nextChunk(from, to, readTo int64) (c chunk, position int64, ok bool) {
	secrets, stored := r.log.id.Secrets, r.file.stored.Load()
	var marker [4]byte
	be.PutUint32(marker[:], secrets.chunkMarker())
	at := from
	if r.emptyFrom <= at && at < r.emptyTo {
		from, at = r.emptyFrom, r.emptyTo
	}
	for at < to {
		b := r.fetch(at, chunkHeaderSize, readTo)
		if b == nil {
			break
		}
		if c, ok := secrets.parseChunk(b, r.file, at); ok && at+c.size() <= stored {
			r.log.seekIndex.add(r.file, c, at)
			return c, at, true
		}
		if i := bytes.Index(b[atMarker+1:], marker[:]); i >= 0 {
			at += int64(i + 1)
		} else {
			at, readTo = at+int64(len(b)-chunkHeaderSize+1), to
		}
	}
	if at-from > max(r.emptyTo-r.emptyFrom, 2*probeSize) {
		r.emptyFrom, r.emptyTo = from, at
	}
	return chunk{}, 0, false
}

// fetch returns at least size bytes of the file from a position on, or nil if it has fewer.
func (r *fileReader) fetch(position int64, size int, readTo int64) []byte {
	stored, end := r.file.stored.Load(), position+int64(size)
	if r.err != nil || end > stored {
		return nil
	}
	if r.base <= position && end <= r.base+int64(len(r.window)) {
		return r.window[position-r.base:]
	}
	base, kept := disk.AlignDown(position), 0
	if whole := r.base + disk.AlignDown(int64(len(r.window))); r.base <= base && base < whole {
		kept = copy(r.buffer, r.window[base-r.base:whole-r.base])
	}
	end = min(max(end, readTo, position+minFetch), stored, base+int64(len(r.buffer)))
	r.base, r.window = base, r.buffer[:end-base]
	r.err = readBlocks(r.log.disk, r.file, r.buffer[kept:disk.AlignUp(end-base)], base+int64(kept), r.throttle)
	switch {
	case r.err == nil:
		return r.window[position-base:]
	case r.file.stored.Load() < stored: // Shrink has just truncated the file
		r.err, r.window = nil, nil
		return r.fetch(position, size, readTo)
	default:
		return nil
	}
}

// decode returns a chunk's bytes, or nil if it is damaged. They last until the next call.
func (r *fileReader) decode(c chunk, position int64) []byte {
	if c == r.decoded {
		return r.plain[:c.length]
	}
	payload := r.fetch(position+chunkHeaderSize, c.stored, 0)
	if payload == nil {
		return nil
	}
	payload, r.decoded = payload[:c.stored], chunk{}
	var plain []byte
	var err error
	switch c.encoding {
	case raw:
		plain = payload
	case rawFirst:
		if c.stored >= atMarker && c.stored+chunkHeaderSize == c.length {
			plain = r.log.id.Secrets.decodeRawFirst(r.plain, payload, c.offset)
		}
	case s2Block:
		if length, _ := s2.DecodedLen(payload); length == c.length {
			plain, err = s2.Decode(r.plain, payload)
		}
	case zstdFrame:
		if r.zstd == nil {
			r.zstd, _ = zstd.NewReader(nil, // these options are valid
				zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*pageSize), zstd.WithDecodeAllCapLimit(true))
		}
		plain, err = r.zstd.DecodeAll(payload, r.plain[:0])
	}
	if err != nil || len(plain) != c.length {
		return nil
	}
	if &plain[0] == &r.plain[:1][0] {
		r.decoded = c
	}
	return plain
}

// endOfChunks returns the point after the last valid chunk below a batch boundary.
// If there is a gap after that chunk, it also returns the position of the next chunk, or 0 for none.
func (r *fileReader) endOfChunks(f *file, boundary int64) (last seekPoint, next int64, err error) {
	r.switchTo(f)
	last = r.walk(r.seek(max(boundary-1, f.firstBatch())), boundary, func(chunk, int64) {})
	if last.offset < boundary {
		_, next, _ = r.nextChunk(last.position, last.maxPosition(boundary), 0)
	}
	return last, next, r.err
}
