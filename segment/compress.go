package segment

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A Compression is the codec for what is written from now on. Reading needs no setting.
type Compression string

// The compressions.
const (
	Off  Compression = "off"
	S2   Compression = "s2"
	Zstd Compression = "zstd"
)

// Compressions lists them all.
var Compressions = []Compression{Off, S2, Zstd}

// ParseCompression accepts a name in any letter case.
func ParseCompression(name string) (Compression, error) {
	return choice.Parse("compression", name, Compressions...)
}

const (
	// minCompressed is the smallest chunk that is worth a try.
	minCompressed = 512
	// A chunk stays raw unless it shrinks by 1/minSaving, and so do skipFactor times as many bytes after it.
	minSaving  = 8
	skipFactor = 32
)

// A packing is a batch as chunks, on its way from Prepare to Start.
type packing struct {
	chunks []chunk
	// compressed holds the payloads of the chunks that are not raw, in a row.
	compressed *[]byte
}

var compressedPool = sync.Pool{New: func() any { return new([]byte) }}

// Packs reports whether the segment that holds offset is packed.
func (l *Log) Packs(offset int64) bool {
	f := l.find(offset)
	return f != nil && f.packed
}

// pack cuts a stamped batch into chunks. Each of a copy's batches gets its own, so that the log can be cut at any.
func (w *Writer) pack(b *Batch, f *file) {
	p := &b.packing
	p.chunks, p.compressed = p.chunks[:0], compressedPool.Get().(*[]byte)
	for offset := b.Offset; offset < b.End(); {
		s, _ := parseStamp(b.slice(offset, offset+StampSize))
		for offset < s.framesEnd() {
			end := min(offset+pageSize-(offset-f.start)%pageSize, s.framesEnd())
			c := chunk{offset: offset, length: int(end - offset)}
			if c.encoding, c.stored = w.compress(b.slice(offset, end), p.compressed); c.encoding == raw && offset == s.offset && c.length >= impliedEnd {
				c.encoding, c.stored = rawOpening, c.length-chunkHeaderSize
			}
			p.chunks, offset = append(p.chunks, c), end
		}
		offset = s.next()
	}
}

// Skips reports whether the next chunks will go raw without a try.
func (w *Writer) Skips() bool { return w.log.Compression == Off || w.skip.Load() > 0 }

// compress appends plain to out, compressed, or else answers raw.
func (w *Writer) compress(plain []byte, out *[]byte) (e encoding, stored int) {
	size := int64(len(plain))
	if w.log.Compression == Off || size < minCompressed {
		return raw, len(plain)
	}
	if w.skip.Load() > 0 {
		w.skip.Add(-size)
		return raw, len(plain)
	}
	*out = slices.Grow(*out, s2.MaxEncodedLen(len(plain)))
	free := (*out)[len(*out):]
	if w.log.Compression == S2 {
		e, free = s2Block, s2.Encode(free, plain)
	} else {
		e, free = zstdFrame, w.zstd().EncodeAll(plain, free)
	}
	if len(free) > len(plain)-len(plain)/minSaving {
		w.skip.Store(skipFactor * size)
		return raw, len(plain)
	}
	*out = (*out)[:len(*out)+len(free)] // it was small enough to stay in place
	return e, len(free)
}

func newZstdEncoder() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, // these options are valid
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(pageSize), zstd.WithLowerEncoderMem(true))
	return encoder
}

// layOut returns the blocks that add batches to the current file, and their position.
func (w *Writer) layOut(batches []*Batch) (blocks []byte, position int64) {
	f, secrets := w.current, w.log.id.Secrets
	position = disk.AlignDown(w.position)
	blocks = w.staging.Bytes[:copy(w.staging.Bytes, w.partial)]
	for _, b := range batches {
		compressed := *b.packing.compressed
		for _, c := range b.packing.chunks {
			at := len(blocks)
			blocks = blocks[:at+chunkHeaderSize]
			secrets.sealChunk(blocks[at:], c, f, position+int64(at))
			w.log.places.note(f, c, position+int64(at))
			switch plain := b.slice(c.offset, c.end()); c.encoding {
			case raw:
				blocks = append(blocks, plain...)
			case rawOpening:
				blocks = append(append(blocks, plain[:atMark]...), plain[impliedEnd:]...)
			default:
				blocks, compressed = append(blocks, compressed[:c.stored]...), compressed[c.stored:]
			}
		}
		*b.packing.compressed = (*b.packing.compressed)[:0]
		compressedPool.Put(b.packing.compressed)
		b.packing.compressed = nil
	}
	size := int64(len(blocks))
	w.position, w.partial = position+size, blocks[disk.AlignDown(size):]
	blocks = blocks[:disk.AlignUp(size)]
	clear(blocks[size:])
	return blocks, position
}
