// Package wire reads and writes the frames of RocketMQ's Remoting protocol,
// in both header encodings, without reflection, maps or allocation.
package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// MaxFrameSize is RocketMQ's limit on the length that a frame announces.
const MaxFrameSize = 16 << 20

const (
	maxHeaderSize = 1 << 20
	maxFields     = 128
)

// Encoding is the form of a frame's header.
type Encoding uint8

// The encodings.
const (
	JSON Encoding = iota
	Binary
)

// The bits of a header's Flag.
const (
	FlagResponse = 1
	FlagOneWay   = 2
)

// The release that this side claims to be. Clients turn features off for lower ones.
const (
	Version     = 479
	VersionName = "V5_3_3"
)

const (
	versionText = "479"
	languageGo  = 9
)

var be = binary.BigEndian

// ErrMalformed means that a frame cannot be decoded, so its stream cannot go on.
var ErrMalformed = errors.New("malformed frame")

// ErrHTTP2 is the ErrMalformed of a connection that opens with the preface of HTTP/2, as gRPC does.
var ErrHTTP2 = fmt.Errorf("%w: this port is for Remoting; gRPC clients need the address of --grpc-listen", ErrMalformed)

// A Header is the fixed part of a frame.
type Header struct {
	Encoding Encoding
	Code     int
	// Opaque is the request's id, which its response repeats.
	Opaque int32
	Flag   int32
}

// IsResponse reports whether the frame is a response.
func (h Header) IsResponse() bool { return h.Flag&FlagResponse != 0 }

// IsOneWay reports whether the sender wants no response.
func (h Header) IsOneWay() bool { return h.Flag&FlagOneWay != 0 }

// Response returns the header of a response to h.
func (h Header) Response(code int) Header {
	return Header{Encoding: h.Encoding, Code: code, Opaque: h.Opaque, Flag: FlagResponse}
}

// A Field is one of a header's extFields.
type Field struct{ Name, Value []byte }

// TextField returns a field with a value.
func TextField(name, value string) Field { return Field{[]byte(name), []byte(value)} }

// A Command is a decoded frame. Its byte slices are views of the frame.
type Command struct {
	Header
	// FromGo says that Apache's Go client, or one that claims to be it, sent the frame.
	FromGo bool
	// Version is the sender's release, as an ordinal of RocketMQ's.
	Version int32
	Remark  []byte
	Fields  []Field
	Body    []byte

	language []byte
	// ownFields is the memory that Decode reuses. Fields may be a template's instead, and must not be changed.
	ownFields []Field
}

// languages are RocketMQ's names for them, by their number in a binary header.
var languages = bytes.Fields([]byte("JAVA CPP DOTNET PYTHON DELPHI ERLANG RUBY OTHER HTTP GO PHP OMS RUST"))

// Language returns the sender's language, by a name that RocketMQ's tools know.
func (c *Command) Language() string {
	if slices.ContainsFunc(languages, func(known []byte) bool { return bytes.Equal(known, c.language) }) {
		return string(c.language)
	}
	return "OTHER"
}

// Clone returns a copy that does not depend on the frame.
func (c *Command) Clone() *Command {
	clone := &Command{Header: c.Header, FromGo: c.FromGo, Version: c.Version, Remark: bytes.Clone(c.Remark), Body: bytes.Clone(c.Body)}
	clone.language = bytes.Clone(c.language)
	for _, f := range c.Fields {
		clone.Fields = append(clone.Fields, Field{bytes.Clone(f.Name), bytes.Clone(f.Value)})
	}
	return clone
}

// Field returns the value of the named field, or nil.
func (c *Command) Field(name string) []byte {
	for i := range c.Fields {
		if string(c.Fields[i].Name) == name {
			return c.Fields[i].Value
		}
	}
	return nil
}

// Is reports whether the named field has the given word, in any case.
func (c *Command) Is(name, word string) bool { return bytes.EqualFold(c.Field(name), []byte(word)) }

// An Error is a response other than success.
type Error struct {
	Code   int
	Remark string
}

func (e *Error) Error() string { return fmt.Sprintf("%s (code %d)", e.Remark, e.Code) }

// Errorf returns an *Error.
func Errorf(code int, format string, args ...any) error {
	return &Error{Code: code, Remark: fmt.Sprintf(format, args...)}
}

// Args reads fields as typed values and remembers the first that is wrong.
type Args struct {
	*Command
	Err error
}

// Text returns a field that must be there.
func (a *Args) Text(name string) string { return string(a.Bytes(name)) }

// Bytes is Text without a copy.
func (a *Args) Bytes(name string) []byte {
	value := a.Field(name)
	a.require(name, value)
	return value
}

// Int returns a number that must be there and fit in the given bits.
func (a *Args) Int(name string, bits int) int64 {
	value := a.Field(name)
	a.require(name, value)
	return a.Parse(name, value, bits)
}

// IntOr returns a number, or fallback if it is absent.
func (a *Args) IntOr(name string, bits int, fallback int64) int64 {
	if value := a.Field(name); len(value) > 0 {
		return a.Parse(name, value, bits)
	}
	return fallback
}

func (a *Args) require(name string, value []byte) {
	if len(value) == 0 && a.Err == nil {
		a.Err = Errorf(BadParameter, "the field %s is missing", name)
	}
}

// Parse returns the number in a field's value. An empty one is 0.
func (a *Args) Parse(name string, value []byte, bits int) int64 {
	if len(value) == 1 && value[0]-'0' <= 9 {
		return int64(value[0] - '0')
	}
	if len(value) == 0 {
		return 0
	}
	n, ok := parseInt(value, bits)
	if !ok && a.Err == nil {
		a.Err = Errorf(BadParameter, "the field %s is %.40q, not a %d-bit integer", name, value, bits)
	}
	return n
}

// parseInt is strconv.ParseInt, with a short cut for plain digits that cannot overflow.
func parseInt(text []byte, bits int) (int64, bool) {
	if n, ok := parseDigits(text); ok {
		return n, n>>(bits-1) == 0
	}
	n, err := strconv.ParseInt(string(text), 10, bits)
	return n, err == nil
}

func parseDigits(text []byte) (n int64, ok bool) {
	const ones = 0x0101010101010101
	if len(text) == 0 || len(text) > 18 {
		return 0, false
	}
	if len(text) >= 8 { // A time has 13 digits. The first eight are added up in pairs, in three steps.
		x := binary.LittleEndian.Uint64(text) ^ '0'*ones
		if (x+6*ones|x)&(0xF0*ones) != 0 {
			return 0, false
		}
		x = (x*10 + x>>8) & 0x00FF00FF00FF00FF
		x = (x*100 + x>>16) & 0x0000FFFF0000FFFF
		n, text = int64(uint32(x*10000+x>>32)), text[8:]
	}
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, true
}
