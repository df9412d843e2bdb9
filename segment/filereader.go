package segment

import (
	"bytes"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	// probeSize holds a chunk's header, from any position among chunks.
	probeSize = pageSize + 2*disk.BlockSize
	// minFetch keeps a walk whose guess was short from creeping.
	minFetch = 16 << 10
)

// An unpacker reads packed segments, for one goroutine. After a failure it finds nothing, and err says why.
type unpacker struct {
	log   *Log
	pacer *pacer
	file  *file
	err   error

	// window holds the file's bytes from position base on.
	buffer, window []byte
	base           int64
	// plain holds the bytes of the last chunk that had to be decoded.
	plain   []byte
	decoded chunk
	zstd    *zstd.Decoder
	// No chunk begins in [barrenFrom, barrenTo). Without this, a search through
	// a file's empty end would begin again at its last chunk for each read.
	barrenFrom, barrenTo int64
}

// newUnpacker returns one to release. It takes no memory until it meets a packed segment.
func (l *Log) newUnpacker(pacer *pacer) *unpacker {
	u, ok := l.unpackers.Get().(*unpacker)
	if !ok {
		u = &unpacker{log: l}
	}
	u.pacer = pacer
	return u
}

func (u *unpacker) release() {
	u.file = nil
	u.log.unpackers.Put(u)
}

func (u *unpacker) turnTo(f *file) {
	if u.buffer == nil {
		u.buffer, u.plain = disk.Aligned(coldPiece), make([]byte, 0, pageSize)
	}
	if u.file != f {
		u.file, u.err, u.window, u.decoded, u.barrenFrom, u.barrenTo = f, nil, nil, chunk{}, 0, 0
	}
}

// read fills b with the log from offset on, all in f. For a plain segment both are aligned.
func (u *unpacker) read(f *file, b []byte, offset int64) error {
	if err := u.readFile(f, b, offset); err != nil {
		return err
	}
	return u.log.overlay(f, b, offset)
}

// readFile is read without the patches.
func (u *unpacker) readFile(f *file, b []byte, offset int64) error {
	if !f.packed {
		return u.log.readPlain(f, b, offset, u.pacer)
	}
	u.turnTo(f)
	filled, end := offset, offset+int64(len(b))
	u.walk(u.seek(offset), end, func(c chunk, position int64) {
		if c.end() <= offset {
			return
		}
		if plain := u.decode(c, position); plain != nil {
			from := max(c.offset, offset)
			clear(b[filled-offset : from-offset])
			filled = from + int64(copy(b[from-offset:], plain[from-c.offset:]))
		}
	})
	clear(b[filled-offset:])
	return u.err
}

// seek returns a place at or shortly before offset. A probe that finds no chunk
// is taken for the file's end; if it met damage instead, the walk is only longer.
func (u *unpacker) seek(offset int64) place {
	low, high := u.log.places.atOrBefore(u.file, offset), u.log.places.after(u.file, offset)
	high.position = min(high.position, low.reach(offset), u.file.stored.Load())
	for probes := 0; offset-low.offset >= 2*pageSize && high.position-low.position > probeSize && u.err == nil; probes++ {
		at := (low.position + high.position) / 2
		if probes%3 != 2 {
			at = min(max(between(low, high, offset)-probeSize/2, low.position+1), high.position-probeSize/2)
		}
		if c, position, ok := u.next(at, at+probeSize, at+probeSize); ok && c.offset <= offset {
			low = place{c.offset, position}
		} else if high.position = at; ok {
			high.offset = c.offset
		}
	}
	return low
}

// between guesses the position of an offset.
func between(low, high place, offset int64) int64 {
	return low.position + int64(float64(high.position-low.position)*float64(offset-low.offset)/float64(high.offset-low.offset))
}

// walk visits the sound chunks from a place on that begin below end. It returns
// the place after the last of them, and the position of a later one if it saw any, or 0.
func (u *unpacker) walk(at place, end int64, visit func(c chunk, position int64)) (last place, later int64) {
	high := u.log.places.after(u.file, end-1)
	expected := between(at, high, min(end+pageSize-1-(end-1-u.file.start)%pageSize, high.offset))
	for at.offset < end {
		c, position, ok := u.next(at.position, at.reach(end), expected)
		if !ok || c.offset >= end {
			return at, position
		}
		if c.offset >= at.offset { // one that goes back is foreign
			visit(c, position)
			at.offset = c.end()
		}
		at.position = position + int64(chunkHeaderSize+c.stored)
	}
	return at, 0
}

// next returns the first sound chunk in [from, to). If it has to read, it reads on to expected.
func (u *unpacker) next(from, to, expected int64) (c chunk, position int64, ok bool) {
	secrets, stored := u.log.id.Secrets, u.file.stored.Load()
	var mark [4]byte
	be.PutUint32(mark[:], secrets.chunkMark())
	at := from
	if u.barrenFrom <= at && at < u.barrenTo {
		from, at = u.barrenFrom, u.barrenTo
	}
	for at < to {
		b := u.fetch(at, chunkHeaderSize, expected)
		if b == nil {
			break
		}
		if c, ok := secrets.parseChunk(b, u.file, at); ok && at+int64(chunkHeaderSize+c.stored) <= stored {
			u.log.places.note(u.file, c, at)
			return c, at, true
		}
		if i := bytes.Index(b[atMark+1:], mark[:]); i >= 0 {
			at += int64(i + 1)
		} else {
			at, expected = at+int64(len(b)-chunkHeaderSize+1), to
		}
	}
	if at-from > max(u.barrenTo-u.barrenFrom, 2*probeSize) {
		u.barrenFrom, u.barrenTo = from, at
	}
	return chunk{}, 0, false
}

// fetch returns at least size bytes of the file from a position on, or nil if it has fewer.
func (u *unpacker) fetch(position int64, size int, expected int64) []byte {
	stored, end := u.file.stored.Load(), position+int64(size)
	if u.err != nil || end > stored {
		return nil
	}
	if position < u.base || end > u.base+int64(len(u.window)) {
		base, kept := disk.AlignDown(position), 0
		if whole := u.base + disk.AlignDown(int64(len(u.window))); u.base <= base && base < whole {
			kept = copy(u.buffer, u.window[base-u.base:whole-u.base])
		}
		end = min(max(end, expected, position+minFetch), stored, base+int64(len(u.buffer)))
		u.base, u.window = base, u.buffer[:end-base]
		if u.err = u.log.readPlain(u.file, u.buffer[kept:disk.AlignUp(end-base)], u.file.start+base+int64(kept), u.pacer); u.err != nil {
			if u.file.stored.Load() < stored { // it has just been trimmed
				u.err, u.window = nil, nil
				return u.fetch(position, size, expected)
			}
			return nil
		}
	}
	return u.window[position-u.base:]
}

// decode returns a chunk's bytes, or nil if it is damaged. They last until the next call.
func (u *unpacker) decode(c chunk, position int64) []byte {
	if c == u.decoded {
		return u.plain[:c.length]
	}
	payload := u.fetch(position+chunkHeaderSize, c.stored, 0)
	if payload == nil {
		return nil
	}
	var plain []byte
	var err error
	switch payload, u.decoded = payload[:c.stored], (chunk{}); c.encoding {
	case raw:
		plain = payload
	case rawOpening:
		if c.stored >= atMark && c.stored+chunkHeaderSize == c.length {
			plain = u.log.id.Secrets.restoreOpening(u.plain, payload, c.offset)
		}
	case s2Block:
		if length, _ := s2.DecodedLen(payload); length == c.length {
			plain, err = s2.Decode(u.plain, payload)
		}
	case zstdFrame:
		if u.zstd == nil {
			u.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*pageSize), zstd.WithDecodeAllCapLimit(true)) // valid options
		}
		plain, err = u.zstd.DecodeAll(payload, u.plain[:0])
	}
	if err != nil || len(plain) != c.length {
		return nil
	}
	if &plain[0] == &u.plain[:1][0] {
		u.decoded = c
	}
	return plain
}

// endOf returns the place after the last sound chunk below a batch boundary, and
// the position of the first that is not below it, or 0.
func (u *unpacker) endOf(f *file, boundary int64) (last place, later int64, err error) {
	u.turnTo(f)
	last, _ = u.walk(u.seek(max(boundary-1, f.start+HeaderSize)), boundary, func(chunk, int64) {})
	if last.offset < boundary {
		_, later, _ = u.next(last.position, last.reach(boundary), 0)
	}
	return last, later, u.err
}
