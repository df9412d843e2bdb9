package wire

import (
	"encoding/binary"
	"strconv"
)

// A Builder appends one frame to a buffer: Begin, any fields, then End.
type Builder struct {
	b        []byte
	encoding Encoding
	start    int
	fieldsAt int
}

// Begin starts a frame at the end of dst.
func Begin(dst []byte, h Header, remark string) Builder {
	b := be.AppendUint64(dst, 0)
	switch {
	case h.Encoding == Binary:
		b = be.AppendUint16(append(be.AppendUint16(b, uint16(h.Code)), languageGo), Version)
		b = be.AppendUint32(be.AppendUint32(b, uint32(h.Opaque)), uint32(h.Flag))
		b = be.AppendUint32(append(be.AppendUint32(b, uint32(len(remark))), remark...), 0)
	case h.Code == Success && h.Flag == FlagResponse && remark == "": // Nearly all frames are such, so their text is ready.
		b = strconv.AppendInt(append(b, `{"code":0,"language":"GO","version":`+versionText+`,"opaque":`...), int64(h.Opaque), 10)
		b = append(b, `,"flag":1,"extFields":{`...)
	default:
		b = strconv.AppendInt(append(b, `{"code":`...), int64(h.Code), 10)
		b = strconv.AppendInt(append(b, `,"language":"GO","version":`+versionText+`,"opaque":`...), int64(h.Opaque), 10)
		b = strconv.AppendInt(append(b, `,"flag":`...), int64(h.Flag), 10)
		if remark != "" {
			b = appendQuoted(append(b, `,"remark":`...), []byte(remark))
		}
		b = append(b, `,"extFields":{`...)
	}
	return Builder{b: b, encoding: h.Encoding, start: len(dst), fieldsAt: len(b)}
}

// Text adds a field. Its name must need no escaping.
func (w *Builder) Text(name, value string) { w.Bytes(name, []byte(value)) }

// Bytes is Text for a value held as bytes.
func (w *Builder) Bytes(name string, value []byte) {
	if w.encoding == Binary {
		w.Plain(name, value)
	} else {
		w.b = appendQuoted(w.jsonName(name), value)
	}
}

// Int adds a number, which on the wire is text too.
func (w *Builder) Int(name string, value int64) {
	if w.encoding == Binary {
		var digits [20]byte
		w.Plain(name, strconv.AppendInt(digits[:0], value, 10))
	} else {
		w.b = append(strconv.AppendInt(append(w.jsonName(name), '"'), value, 10), '"')
	}
}

// Plain is Bytes for a value that is known to need no escaping.
func (w *Builder) Plain(name string, value []byte) {
	if w.encoding == Binary {
		b := append(be.AppendUint16(w.b, uint16(len(name))), name...)
		w.b = append(be.AppendUint32(b, uint32(len(value))), value...)
	} else {
		w.b = append(append(append(w.jsonName(name), '"'), value...), '"')
	}
}

func (w *Builder) jsonName(name string) []byte {
	b := w.b
	if len(b) > w.fieldsAt {
		b = append(b, ',')
	}
	return append(append(append(b, '"'), name...), '"', ':')
}

func appendQuoted(b, text []byte) []byte {
	const digits = "0123456789abcdef"
	b = append(b, '"')
	if isPlain(text) {
		return append(append(b, text...), '"')
	}
	plain := 0
	for i, c := range text {
		if c < ' ' || c == '"' || c == '\\' {
			b = append(append(b, text[plain:i]...), '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
			plain = i + 1
		}
	}
	return append(append(b, text[plain:]...), '"')
}

// isPlain looks at eight bytes at a time, and reports whether none needs escaping. It is false of a shorter text.
func isPlain(text []byte) bool {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	if len(text) < 8 {
		return false
	}
	for at := 0; at < len(text); at += 8 {
		word := binary.LittleEndian.Uint64(text[min(at, len(text)-8):])
		if hasControl := (word-' '*ones)&^word&tops != 0; hasControl || firstSpecial(word) < 8 {
			return false
		}
	}
	return true
}

// End finishes the header and returns the buffer. A body of bodySize bytes must follow it.
func (w *Builder) End(bodySize int) []byte {
	if w.encoding == Binary {
		be.PutUint32(w.b[w.fieldsAt-4:], uint32(len(w.b)-w.fieldsAt))
	} else {
		w.b = append(w.b, "}}"...)
	}
	header := len(w.b) - w.start - prefixSize
	be.PutUint32(w.b[w.start:], uint32(4+header+bodySize))
	be.PutUint32(w.b[w.start+4:], uint32(w.encoding)<<24|uint32(header))
	return w.b
}

// EndWith finishes the frame with its body.
func (w *Builder) EndWith(body []byte) []byte { return append(w.End(len(body)), body...) }
