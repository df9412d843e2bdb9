package dump

import (
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/record/inflate"
)

// DefaultInflateLimit is four times the largest body that a broker takes by default.
const DefaultInflateLimit = 4 * record.DefaultMaxBodySize

// maxZstdWindow is the largest that zstd's own decoder accepts by default.
const maxZstdWindow = 128 << 20

// Inflate returns a record's body as the application gave it, if that has at most limit bytes.
func Inflate(r record.Record, limit int64) ([]byte, error) {
	return inflate.Body(r, limit, maxZstdWindow)
}
