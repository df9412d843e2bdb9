package dump

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// DefaultInflateLimit is four times the largest body that a broker takes by default.
const DefaultInflateLimit = 4 * record.DefaultMaxBodySize

// The values of FlagCodec.
const (
	codecUnnamed = 0 // zlib, from before there was a choice
	codecLZ4     = 0x100
	codecZstd    = 0x200
	codecZlib    = 0x300
)

// maxZstdWindow is the largest that zstd's own decoder accepts by default.
const maxZstdWindow = 128 << 20

// Inflate returns a record's body as the application gave it, if that has at most limit bytes.
func Inflate(r record.Record, limit int64) ([]byte, error) {
	if r.SysFlag()&record.FlagCompressed == 0 {
		return r.Body(), nil
	}
	source, err := open(r.SysFlag()&record.FlagCodec, bytes.NewReader(r.Body()))
	if err != nil {
		return nil, fmt.Errorf("the compressed body cannot be inflated: %w", err)
	}
	defer func() { _ = source.Close() }() // it only repeats a read's error
	body, err := io.ReadAll(io.LimitReader(source, min(limit, 1<<62)+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the compressed body cannot be inflated: %w", err)
	case int64(len(body)) > limit:
		return nil, fmt.Errorf("the compressed body inflates to more than the limit of %d bytes", limit)
	}
	return body, nil
}

func open(codec int32, compressed io.Reader) (io.ReadCloser, error) {
	switch codec {
	case codecUnnamed, codecZlib:
		return zlib.NewReader(compressed)
	case codecLZ4:
		return io.NopCloser(lz4.NewReader(compressed)), nil
	case codecZstd:
		decoder, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, fmt.Errorf("unknown codec %d", codec>>8)
}
