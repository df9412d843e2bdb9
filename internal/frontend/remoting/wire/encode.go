package wire

import "strconv"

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
	if h.Encoding == Binary {
		b = be.AppendUint16(append(be.AppendUint16(b, uint16(h.Code)), languageGo), Version)
		b = be.AppendUint32(be.AppendUint32(b, uint32(h.Opaque)), uint32(h.Flag))
		b = be.AppendUint32(append(be.AppendUint32(b, uint32(len(remark))), remark...), 0)
	} else {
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
	var digits [20]byte
	w.Plain(name, strconv.AppendInt(digits[:0], value, 10))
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
	plain := 0
	for i, c := range text {
		if c < ' ' || c == '"' || c == '\\' {
			b = append(append(b, text[plain:i]...), '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
			plain = i + 1
		}
	}
	return append(append(b, text[plain:]...), '"')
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
