// Package textfile reads text as editors save it, which may be with a byte-order mark.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader drops a leading byte-order mark, and converts UTF-16 that has one to UTF-8. Text without a mark passes unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// maxFileSize bounds a file that is read whole.
const maxFileSize = 16 << 20

// Read returns the text of a flag's file. Its errors leave out the path, because people sometimes give the secret itself by mistake.
func Read(flag, path string) (text []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(NewReader(file), maxFileSize+1))
		_ = file.Close() // It was only read.
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the file of %s: %w", flag, err)
	} else if len(text) > maxFileSize {
		return nil, fmt.Errorf("the file of %s has more than the limit of %d MiB", flag, maxFileSize>>20)
	}
	return text, nil
}
