package inflate

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// ErrTooLarge means that a body inflates to more than its limit.
var ErrTooLarge = errors.New("the compressed body inflates to more than the limit")

// Body returns all that Open would read, if that has at most limit bytes. A body that is not compressed is returned as it is.
func Body(r record.Record, limit int64, maxZstdWindow uint64) ([]byte, error) {
	if r.SysFlag()&record.FlagCompressed == 0 {
		return r.Body(), nil
	}
	source, err := Open(r, maxZstdWindow)
	return readAll(source, err, limit)
}

// Gzip inflates what a gRPC client has labelled as gzip. Some of them mean zlib by that.
func Gzip(compressed []byte, limit int64) ([]byte, error) {
	if !bytes.HasPrefix(compressed, []byte("\x1f\x8b")) {
		source, err := zlib.NewReader(bytes.NewReader(compressed))
		return readAll(source, err, limit)
	}
	source, err := gzip.NewReader(bytes.NewReader(compressed))
	return readAll(source, err, limit)
}

// readAll takes a decompressor with the error of its opening.
func readAll(source io.ReadCloser, err error, limit int64) ([]byte, error) {
	if err != nil {
		return nil, fmt.Errorf("the compressed body cannot be inflated: %w", err)
	}
	defer func() { _ = source.Close() }() // it only repeats a read's error
	body, err := io.ReadAll(io.LimitReader(source, min(limit, 1<<62)+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the compressed body cannot be inflated: %w", err)
	case int64(len(body)) > limit:
		return nil, fmt.Errorf("%w of %d bytes", ErrTooLarge, limit)
	}
	return body, nil
}
