package dump

import (
	"fmt"
	"io"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/record/inflate"
)

// DefaultInflateLimit is four times the largest body that a broker takes by default.
const DefaultInflateLimit = 4 * record.DefaultMaxBodySize

// maxZstdWindow is the largest that zstd's own decoder accepts by default.
const maxZstdWindow = 128 << 20

// Inflate returns a record's body as the application gave it, if that has at most limit bytes.
func Inflate(r record.Record, limit int64) ([]byte, error) {
	if r.SysFlag()&record.FlagCompressed == 0 {
		return r.Body(), nil
	}
	source, err := inflate.Open(r, maxZstdWindow)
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
