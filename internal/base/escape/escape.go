// Package escape keeps users' text from commanding a terminal or forging a line.
//
// It spells each character that is not graphic as JSON does, like \u001b. So
// JSON that passes through it decodes to the same values.
package escape

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"
)

// Line escapes text that must stay within one line or cell, so also its line ends and tabs.
func Line(text string) string {
	if isPlain(text) {
		return text
	}
	var escaped []byte
	for _, r := range text {
		escaped = appendRune(escaped, r)
	}
	return string(escaped)
}

// Quote returns text as it is if that is safe, and otherwise as a Go string literal.
func Quote(text string) string {
	if isPlain(text) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

func isPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) })
}

func appendRune(dst []byte, r rune) []byte {
	if strconv.IsGraphic(r) {
		return utf8.AppendRune(dst, r)
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		dst = fmt.Appendf(dst, `\u%04x`, unit)
	}
	return dst
}

// A Writer escapes all but line ends and tabs. Bytes that are not UTF-8 become U+FFFD.
type Writer struct {
	out io.Writer

	mu sync.Mutex
	// partial is the start of a character that the next write completes, so at most 3 bytes.
	partial []byte
	escaped []byte
}

// NewWriter returns a Writer that makes one write to out for each of its own.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// Unwrap returns the writer beneath, for a program's own control sequences.
func (w *Writer) Unwrap() io.Writer { return w.out }

func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	text, escaped := p, w.escaped[:0]
	if len(w.partial) > 0 {
		text = slices.Concat(w.partial, p)
	}
	for len(text) > 0 {
		if b := text[0]; ' ' <= b && b <= '~' || b == '\n' || b == '\t' {
			text, escaped = text[1:], append(escaped, b)
			continue
		}
		if !utf8.FullRune(text) {
			break
		}
		r, size := utf8.DecodeRune(text)
		text, escaped = text[size:], appendRune(escaped, r)
	}
	w.partial, w.escaped = append([]byte(nil), text...), escaped
	if _, err := w.out.Write(escaped); err != nil {
		return 0, err
	}
	return len(p), nil
}
