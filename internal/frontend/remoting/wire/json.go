package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// Stock clients send JSON headers, and decoding them is much of a request's cost. So
// it is done by hand, in one pass that unescapes strings in place. Each function
// takes the index to read from and returns the index after what it read, which
// keeps the position in a register. After an error it returns the index
// failed, which is beyond any header, so that every later step fails too.

const failed = math.MaxInt32

func decodeJSON(b []byte, c *Command) bool {
	hasCode, ok := false, true
	at, more := openObject(b, 0)
	for ; more && ok; at, more = nextMember(b, at) {
		var name, value []byte
		if name, at = readName(b, at); string(name) == "extFields" && at < len(b) && b[at] == '{' {
			at = readFields(b, at, c)
			continue
		}
		var n int64
		switch value, at = readValue(b, at); string(name) {
		case "code":
			n, ok = parseInt(value, 32)
			c.Code, hasCode = int(n), true
		case "opaque":
			n, ok = parseInt(value, 32)
			c.Opaque = int32(n)
		case "flag":
			n, ok = parseInt(value, 32)
			c.Flag = int32(n)
		case "language":
			c.language, c.FromGo = value, string(value) == "GO"
		case "version":
			n, _ = parseInt(value, 32) // a bad version counts as 0
			c.Version = int32(n)
		case "remark":
			c.Remark = value
		}
	}
	return ok && hasCode && skipSpace(b, at) == len(b)
}

func readFields(b []byte, at int, c *Command) int {
	var more bool
	for at, more = openObject(b, at); more; at, more = nextMember(b, at) {
		var name, value []byte
		name, at = readName(b, at)
		if value, at = readValue(b, at); value != nil && !c.addField(name, value) {
			return failed
		}
	}
	return at
}

func skipSpace(b []byte, at int) int {
	for at < len(b) && b[at] <= ' ' {
		at++
	}
	return at
}

// openObject enters an object, and reports whether it has members.
func openObject(b []byte, at int) (int, bool) {
	if at = skipSpace(b, at); at >= len(b) || b[at] != '{' {
		return failed, false
	}
	if at = skipSpace(b, at+1); at < len(b) && b[at] == '}' {
		return at + 1, false
	}
	return at, true
}

// nextMember reports whether the object has another member.
func nextMember(b []byte, at int) (int, bool) {
	if at = skipSpace(b, at); at >= len(b) || b[at] != ',' && b[at] != '}' {
		return failed, false
	}
	return at + 1, b[at] == ','
}

// readName reads up to the member's value.
func readName(b []byte, at int) (name []byte, next int) {
	if at = skipSpace(b, at); at >= len(b) || b[at] != '"' {
		return nil, failed
	}
	if end := plainEnd(b, at+1); end < len(b) && b[end] == '"' {
		name, at = b[at+1:end], end+1
	} else {
		name, at = readEscaped(b, at+1, end)
	}
	if at = skipSpace(b, at); at >= len(b) || b[at] != ':' {
		return nil, failed
	}
	return name, skipSpace(b, at+1)
}

// readValue returns the text of a string, a number or a boolean, and nil for the rest.
func readValue(b []byte, at int) (value []byte, next int) {
	switch {
	case at >= len(b):
		return nil, failed
	case b[at] == '"':
		end := plainEnd(b, at+1)
		if end < len(b) && b[end] == '"' {
			return b[at+1 : end : end], end + 1
		}
		return readEscaped(b, at+1, end)
	case b[at] == '{' || b[at] == '[':
		return nil, skipNested(b, at)
	}
	end := at
	for end < len(b) && b[end] > ' ' && b[end] != ',' && b[end] != '}' {
		end++
	}
	if end == at {
		return nil, failed
	}
	if string(b[at:end]) == "null" {
		return nil, end
	}
	return b[at:end:end], end
}

func skipNested(b []byte, at int) int {
	for depth := 0; at < len(b); {
		switch b[at] {
		case '"':
			_, at = readValue(b, at)
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		at++
		if depth == 0 {
			return at
		}
	}
	return failed
}

// readEscaped finishes a string that is plain from start to read. An escape is
// never shorter than what it stands for, so the result fits where the string was.
func readEscaped(b []byte, start, read int) (text []byte, next int) {
	read, write := skipSeparators(b, read)
	for read < len(b) && b[read] == '\\' {
		r, size := unescape(b[read:])
		if size == 0 {
			break
		}
		write += utf8.EncodeRune(b[write:], r)
		from := read + size
		read = plainEnd(b, from)
		write += copy(b[write:], b[from:read])
	}
	if read == len(b) || b[read] != '"' {
		return nil, failed
	}
	return b[start:write:write], read + 1
}

// skipSeparators is a shortcut through a send's properties, whose only escapes are usually their separators. It
// begins at a quote or a backslash, and returns the next one that it leaves, with the end of the text that it has made.
func skipSeparators(b []byte, at int) (read, write int) {
	const escape, escapeMask, escapeSize = '\\' | 'u'<<8 | '0'<<16 | '0'<<24 | '0'<<32, 1<<40 - 1, 6 // \u000
	le := binary.LittleEndian
	for read, write = at, at; read+24 <= len(b); {
		word := le.Uint64(b[read:])
		i := firstSpecial(word)
		if i == 8 {
			le.PutUint64(b[write:], word)
			read, write = read+8, write+8
			continue
		}
		special := le.Uint64(b[read+i:])
		digit := byte(special>>40) - '0'
		if special&escapeMask != escape || digit > 9 {
			break
		}
		if i > 0 { // An earlier escape has left room, so this overwrites nothing beyond the present one.
			le.PutUint64(b[write:], word)
		}
		b[write+i] = digit
		read, write = read+i+escapeSize, write+i+1
	}
	end := plainEnd(b, read)
	return end, write + copy(b[write:], b[read:end])
}

// firstSpecial returns the index of the first quote or backslash among eight
// bytes, or 8: x-ones &^ x sets the top bit of x's first zero byte.
func firstSpecial(word uint64) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	quotes, backslashes := word^'"'*ones, word^'\\'*ones
	return bits.TrailingZeros64(((quotes-ones)&^quotes|(backslashes-ones)&^backslashes)&tops) / 8
}

// plainEnd returns the index of the next quote or backslash, or len(b).
func plainEnd(b []byte, at int) int {
	for ; at+8 <= len(b); at += 8 {
		if i := firstSpecial(binary.LittleEndian.Uint64(b[at:])); i < 8 {
			return at + i
		}
	}
	for at < len(b) && b[at] != '"' && b[at] != '\\' {
		at++
	}
	return at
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
