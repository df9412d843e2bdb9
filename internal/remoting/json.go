package remoting

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// A jsonScanner reads a JSON header in one pass, and unescapes its strings in
// place. Decoding headers is the largest cost of a send from a stock client.
type jsonScanner struct {
	b  []byte
	at int
}

func (s *jsonScanner) header(c *Command) bool {
	hasCode := false
	ok := s.object(func(name []byte) bool {
		if string(name) == "extFields" && s.peek() == '{' {
			return s.object(func(name []byte) bool {
				value, ok := s.value()
				return ok && (value == nil || c.addField(name, value))
			})
		}
		value, ok := s.value()
		var n int64
		var err error
		switch string(name) {
		case "code":
			n, err = strconv.ParseInt(string(value), 10, 32)
			c.Code, hasCode = int(n), true
		case "opaque":
			n, err = strconv.ParseInt(string(value), 10, 32)
			c.Opaque = int32(n)
		case "flag":
			n, err = strconv.ParseInt(string(value), 10, 32)
			c.Flag = int32(n)
		case "language":
			c.FromGo = string(value) == "GO"
		case "remark":
			c.Remark = value
		}
		return ok && err == nil
	})
	s.peek()
	return ok && hasCode && s.at == len(s.b)
}

// peek passes white space and returns the next byte, or 0 at the end.
func (s *jsonScanner) peek() byte {
	for ; s.at < len(s.b); s.at++ {
		if c := s.b[s.at]; c > ' ' || c != ' ' && c != '\t' && c != '\n' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *jsonScanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// object calls member for each name, with the scanner at its value.
func (s *jsonScanner) object(member func(name []byte) bool) bool {
	if !s.take('{') {
		return false
	}
	if s.take('}') {
		return true
	}
	for {
		name, ok := s.text()
		if !ok || !s.take(':') || !member(name) {
			return false
		}
		if !s.take(',') {
			return s.take('}')
		}
	}
}

// value returns the text of a string, a number or a boolean, and nil for the rest.
func (s *jsonScanner) value() ([]byte, bool) {
	switch s.peek() {
	case '"':
		return s.text()
	case '{', '[':
		return nil, s.skipNested()
	}
	start := s.at
	for s.at < len(s.b) && s.b[s.at] > ' ' && s.b[s.at] != ',' && s.b[s.at] != '}' {
		s.at++
	}
	if string(s.b[start:s.at]) == "null" {
		return nil, true
	}
	return s.b[start:s.at], s.at > start
}

func (s *jsonScanner) skipNested() bool {
	for depth := 0; s.at < len(s.b); {
		switch s.b[s.at] {
		case '"':
			if _, ok := s.text(); !ok {
				return false
			}
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if s.at++; depth == 0 {
			return true
		}
	}
	return false
}

// text reads a string. An escape is never shorter than what it stands for, so
// the result fits where the string was.
func (s *jsonScanner) text() ([]byte, bool) {
	if !s.take('"') {
		return nil, false
	}
	b, start := s.b, s.at
	for read, write := start, start; ; {
		from := read
		for read < len(b) && b[read] != '"' && b[read] != '\\' {
			read++
		}
		if write != from {
			copy(b[write:], b[from:read])
		}
		if write += read - from; read == len(b) {
			return nil, false
		}
		if b[read] == '"' {
			s.at = read + 1
			return b[start:write:write], true
		}
		r, size := unescape(b[read:])
		if size == 0 {
			return nil, false
		}
		read, write = read+size, write+utf8.EncodeRune(b[write:], r)
	}
}

// unescape returns what the escape that starts b stands for, and its size, or 0.
func unescape(b []byte) (rune, int) {
	if r, ok := codeUnit(b); ok {
		if utf16.IsSurrogate(r) {
			low, _ := codeUnit(b[6:])
			if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
				return r, 12
			}
		}
		return r, 6
	}
	if len(b) >= 2 {
		if i := bytes.IndexByte([]byte(`"\/bfnrt`), b[1]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), 2
		}
	}
	return 0, 0
}

func codeUnit(b []byte) (rune, bool) {
	var unit [2]byte
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	if _, err := hex.Decode(unit[:], b[2:6]); err != nil {
		return 0, false
	}
	return rune(be.Uint16(unit[:])), true
}
