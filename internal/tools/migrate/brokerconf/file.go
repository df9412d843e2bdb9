// Package brokerconf turns RocketMQ's broker.conf into flags of `uringmq serve`.
//
// A file starts with the meaning that it has for Apache's broker. Where this broker does less than a key
// asks, a warning says so. Where that would put messages or security at risk, the file is rejected.
package brokerconf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"

	"github.com/magiconair/properties"

	"github.com/uringmq/uringmq/internal/base/textfile"
)

const maxFileSize = 1 << 20

// An entry is a key as the file spells it, with its last value.
type entry struct{ key, value string }

var lineInError = regexp.MustCompile(`Line (\d+)`)

func readEntries(path string) ([]entry, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxFileSize+1))
	text := strings.ReplaceAll(string(content), "\r\n", "\n") // the parser would end a continued line at the \n
	switch {
	case err != nil:
		return nil, err
	case len(content) > maxFileSize:
		return nil, errors.New("it is larger than the limit of 1 MiB")
	case strings.ContainsRune(text, 0):
		return nil, errors.New("it has NUL bytes: save it as UTF-8 text")
	}
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(text + "\n"))
	if err != nil {
		// The parser's own words can quote a value, which may be a secret.
		return nil, fmt.Errorf(`near %s there is a value without a key, or a \u without four hex digits`, strings.ToLower(lineInError.FindString(err.Error())))
	}
	var entries []entry
	for _, key := range parsed.Keys() {
		value, _ := parsed.Get(key)
		if key = trim(key); key != "" || trim(value) != "" {
			entries = append(entries, entry{key, trim(value)})
		}
	}
	return entries, nil
}

// trim also takes the spaces that come of pasting from a web page, and the byte-order marks of files that were joined.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}
