package wire

import "fmt"

// prefixSize covers a frame's length, its encoding and its header's length.
const prefixSize = 8

var errUndecodable = fmt.Errorf("%w: its header cannot be decoded", ErrMalformed)

// frameSize checks a frame's prefix and returns the size of the whole frame.
func frameSize(prefix []byte) (int, error) {
	size, header := int(be.Uint32(prefix)), headerSize(prefix)
	switch {
	case size > MaxFrameSize && string(prefix[:prefixSize]) == "PRI * HT":
		return 0, ErrHTTP2
	case size > MaxFrameSize && string(prefix[:2]) == "\x16\x03":
		return 0, fmt.Errorf("%w: it opens with TLS, which needs --tls-cert. Clients of gRPC do that too, and need the address of --grpc-listen", ErrMalformed)
	case size > MaxFrameSize:
		return 0, fmt.Errorf("%w: it announces %d bytes, more than the limit of %d", ErrMalformed, size, MaxFrameSize)
	case Encoding(prefix[4]) > Binary:
		return 0, fmt.Errorf("%w: unknown header encoding %d", ErrMalformed, prefix[4])
	case header > size-4 || header > maxHeaderSize:
		return 0, fmt.Errorf("%w: a header of %d bytes in a frame of %d", ErrMalformed, header, size)
	}
	return 4 + size, nil
}

func headerSize(prefix []byte) int { return int(be.Uint32(prefix[4:]) & 0xFFFFFF) }

// Decode reads one whole frame into c, whose Fields it reuses. It may change
// the frame's header bytes.
func Decode(frame []byte, c *Command) error {
	if len(frame) < prefixSize {
		return fmt.Errorf("%w: only %d bytes", ErrMalformed, len(frame))
	}
	if size, err := frameSize(frame); err != nil {
		return err
	} else if size != len(frame) {
		return fmt.Errorf("%w: it announces %d bytes and has %d", ErrMalformed, size, len(frame))
	}
	end := prefixSize + headerSize(frame)
	*c = Command{Header: Header{Encoding: Encoding(frame[4])}, Fields: c.ownFields[:0], Body: frame[end:]}
	var ok bool
	if c.Encoding == JSON {
		ok = decodeJSON(frame[prefixSize:end], c)
	} else {
		ok = decodeBinary(frame[prefixSize:end], c)
	}
	c.ownFields = c.Fields
	switch {
	case ok:
		return nil
	case len(c.Fields) == maxFields:
		return fmt.Errorf("%w: more than %d fields", ErrMalformed, maxFields)
	default:
		return errUndecodable
	}
}

func (c *Command) addField(name, value []byte) bool {
	if len(c.Fields) == maxFields {
		return false
	}
	c.Fields = append(c.Fields, Field{name, value})
	return true
}

func decodeBinary(b []byte, c *Command) (ok bool) {
	const fixed = 13
	if len(b) < fixed {
		return false
	}
	c.Code, c.FromGo = int(int16(be.Uint16(b))), b[2] == languageGo
	c.Version = int32(be.Uint16(b[3:]))
	if int(b[2]) < len(languages) {
		c.language = languages[b[2]]
	}
	c.Opaque, c.Flag = int32(be.Uint32(b[5:])), int32(be.Uint32(b[9:]))
	if c.Remark, b, ok = cutSized(b[fixed:], 4); !ok {
		return false
	}
	fields, _, ok := cutSized(b, 4)
	for ok && len(fields) > 0 {
		var name, value []byte
		if name, fields, ok = cutSized(fields, 2); ok {
			value, fields, ok = cutSized(fields, 4)
		}
		ok = ok && c.addField(name, value)
	}
	return ok
}

// cutSized splits off bytes that follow their length, which has 2 or 4 bytes.
func cutSized(b []byte, lengthSize int) (sized, rest []byte, ok bool) {
	if len(b) < lengthSize {
		return nil, nil, false
	}
	n := int(be.Uint16(b))
	if lengthSize == 4 {
		n = int(be.Uint32(b))
	}
	b = b[lengthSize:]
	if n > len(b) {
		return nil, nil, false
	}
	return b[:n:n], b[n:], true
}
