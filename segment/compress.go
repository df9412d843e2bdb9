package segment

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/uringmq/uringmq/internal/base/choice"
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
	// minCompressed is the smallest chunk that is worth compressing.
	minCompressed = 512
	// A chunk that does not shrink by 1/minSaving stays raw. More of the same is likely
	// to follow, so skipFactor times as many bytes after it are not even tried.
	minSaving  = 8
	skipFactor = 32
)

var payloadPool = sync.Pool{New: func() any { return new([]byte) }}

// A compressor turns batches into chunks. It is safe for concurrent use.
type compressor struct {
	codec Compression
	zstd  func() *zstd.Encoder
	// skip counts the coming bytes that stay raw without a try.
	skip atomic.Int64
}

func newCompressor(codec Compression) *compressor {
	return &compressor{codec: codec, zstd: sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, // these options are valid
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(pageSize), zstd.WithLowerEncoderMem(true))
		return encoder
	})}
}

func (z *compressor) isActive() bool { return z.codec != Off && z.skip.Load() <= 0 }

// split cuts a sealed batch into chunks. A replicated Batch may hold several batches.
// No chunk spans two of them, so that the log can be truncated between any.
func (z *compressor) split(b *Batch, f *file) {
	b.chunks, b.payloads = b.chunks[:0], payloadPool.Get().(*[]byte)
	for offset := b.Offset; offset < b.End(); {
		h, _ := parseBatchHeader(b.slice(offset, offset+BatchHeaderSize))
		for offset < h.framesEnd() {
			end := min(f.alignDown(offset, pageSize)+pageSize, h.framesEnd())
			c := chunk{offset: offset, length: int(end - offset)}
			c.encoding, c.stored = z.compress(b.slice(offset, end), b.payloads)
			if c.encoding == raw && offset == h.offset && c.length >= impliedEnd {
				c.encoding, c.stored = rawFirst, c.length-chunkHeaderSize
			}
			b.chunks, offset = append(b.chunks, c), end
		}
		offset = h.next()
	}
}

// compress appends plain to out, compressed. If that is not worth it, it appends nothing and returns raw.
func (z *compressor) compress(plain []byte, out *[]byte) (e encoding, stored int) {
	size := int64(len(plain))
	if z.codec == Off || size < minCompressed {
		return raw, len(plain)
	}
	if z.skip.Load() > 0 {
		z.skip.Add(-size)
		return raw, len(plain)
	}
	*out = slices.Grow(*out, s2.MaxEncodedLen(len(plain)))
	payload := (*out)[len(*out):]
	if z.codec == S2 {
		e, payload = s2Block, s2.Encode(payload, plain)
	} else {
		e, payload = zstdFrame, z.zstd().EncodeAll(plain, payload)
	}
	if len(payload) > len(plain)-len(plain)/minSaving {
		z.skip.Store(skipFactor * size)
		return raw, len(plain)
	}
	*out = (*out)[:len(*out)+len(payload)] // a payload this small was encoded in place
	return e, len(payload)
}

// appendChunks appends the chunks that split made of b to blocks, which will be written to f at base.
func appendChunks(blocks []byte, base int64, b *Batch, f *file, l *Log) []byte {
	payloads := *b.payloads
	for _, c := range b.chunks {
		at := len(blocks)
		blocks = blocks[:at+chunkHeaderSize]
		l.id.Secrets.sealChunk(blocks[at:], c, f, base+int64(at))
		l.seekIndex.add(f, c, base+int64(at))
		switch plain := b.slice(c.offset, c.end()); c.encoding {
		case raw:
			blocks = append(blocks, plain...)
		case rawFirst:
			blocks = append(append(blocks, plain[:atMarker]...), plain[impliedEnd:]...)
		default:
			blocks, payloads = append(blocks, payloads[:c.stored]...), payloads[c.stored:]
		}
	}
	*b.payloads = (*b.payloads)[:0]
	payloadPool.Put(b.payloads)
	b.payloads = nil
	return blocks
}
