// Package bom reads text as editors save it, which may be with a byte-order mark.
package bom

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader drops a leading byte-order mark, and converts UTF-16 that has one to UTF-8. Text without a mark passes unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
