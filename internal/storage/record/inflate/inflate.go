// Package inflate reads the bodies that RocketMQ's clients have compressed.
package inflate

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// The values of record.FlagCodec.
const (
	Unnamed = 0 // zlib, from before there was a choice
	LZ4     = 0x100
	Zstd    = 0x200
	Zlib    = 0x300
)

// Open returns a record's body as the application gave it. Only zstd lets the sender
// choose how much memory that takes, so maxZstdWindow bounds it.
func Open(r record.Record, maxZstdWindow uint64) (io.ReadCloser, error) {
	body := bytes.NewReader(r.Body())
	if r.SysFlag()&record.FlagCompressed == 0 {
		return io.NopCloser(body), nil
	}
	switch codec := r.SysFlag() & record.FlagCodec; codec {
	case Unnamed, Zlib:
		return zlib.NewReader(body)
	case LZ4:
		return io.NopCloser(lz4.NewReader(body)), nil
	case Zstd:
		decoder, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return nil, fmt.Errorf("unknown codec %d", codec>>8)
	}
}
