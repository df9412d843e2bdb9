// Package lines reads message bodies from text, one on each line.
package lines

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/uringmq/uringmq/internal/base/textfile"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// Each passes use each line that is not empty, without its line end. The slice is valid until use returns.
func Each(input io.Reader, use func([]byte) error) error {
	scanner := bufio.NewScanner(textfile.NewReader(input))
	scanner.Buffer(nil, record.MaxBodySize+len("\r\n"))
	number := 1
	for ; scanner.Scan(); number++ {
		if len(scanner.Bytes()) == 0 {
			continue
		}
		if err := use(scanner.Bytes()); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than a message's limit of %d MiB", number, record.MaxBodySize>>20)
	}
	return scanner.Err()
}
