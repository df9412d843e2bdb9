package wire

import (
	"bytes"
	"slices"
)

// A producer's headers are all the same text but for a few values: the request's id, the queue, the time and the
// properties. So a connection keeps the text of an earlier header as a template. A comparison then takes the place
// of most of the parsing, and a header that does not fit is decoded as any other.

const (
	// These keep a template below 3 KiB. The sends of stock clients need less than half.
	maxTemplateText, maxTemplateFields = 1 << 10, 24
	// maxRelearnInterval is the most headers that may fail to fit before the template is made again.
	maxRelearnInterval = 1024
	// maxTries lets a few other requests come before the send that makes the template.
	maxTries = 8
)

// A template is a JSON header with holes where its values vary.
type template struct {
	holes []hole
	end   []byte
	// command is the decoded header. The values of the holes' fields are those of the last header that fitted.
	command Command
}

type hole struct {
	// before is the text between the last hole and this one.
	before []byte
	// field is an index of the command's Fields, or opaqueHole.
	field int
	// from and to enclose the value in the header that is being decoded.
	from, to int
}

const opaqueHole = -1

// decode is Decode for a frame whose size has been checked. It changes nothing and reports false if the header does not fit.
func (t *template) decode(frame []byte, c *Command) (fits bool, err error) {
	end := prefixSize + headerSize(frame)
	b := frame[prefixSize:end]
	if Encoding(frame[4]) != JSON || !t.locateHoles(b) {
		return false, nil
	}
	own := c.ownFields
	*c = t.command
	c.Body, c.ownFields = frame[end:], own
	for i := range t.holes {
		h := &t.holes[i]
		value, ok := b[h.from:h.to:h.to], true
		if value[0] == '"' {
			var next int
			value, next = readValue(b, h.from)
			ok = next == h.to
		}
		if h.field != opaqueHole {
			c.Fields[h.field].Value = value
		} else if ok {
			var opaque int64
			opaque, ok = parseInt(value, 32)
			c.Opaque = int32(opaque)
		}
		if !ok {
			return true, errUndecodable
		}
	}
	return true, nil
}

func (t *template) locateHoles(b []byte) bool {
	at := 0
	for i := range t.holes {
		h := &t.holes[i]
		h.from = at + len(h.before)
		if h.from >= len(b) || string(b[at:h.from]) != string(h.before) {
			return false
		}
		h.to = scalarEnd(b, h.from)
		if h.to == h.from {
			return false
		}
		at = h.to
	}
	return string(b[at:]) == string(t.end)
}

// scalarEnd returns the end of the string or the integer at from, or else from.
func scalarEnd(b []byte, from int) int {
	at := from + 1
	if b[from] != '"' {
		if b[from] != '-' && b[from]-'0' > 9 {
			return from
		}
		for at < len(b) && b[at]-'0' <= 9 {
			at++
		}
		return at
	}
	for {
		quote := bytes.IndexByte(b[at:], '"')
		if quote < 0 {
			return from
		}
		at += quote + 1
		backslashes := 0
		for b[at-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at
		}
	}
}

// learn returns the template of a send's frame, which it leaves as it is, or nil if it can have none.
// A value gets a hole if it had one in the last template, or has changed since.
func learn(frame []byte, last *template) *template {
	raw := frame[prefixSize : prefixSize+headerSize(frame)]
	var c Command
	if Encoding(frame[4]) != JSON || !decodeJSON(bytes.Clone(raw), &c) || !IsSend(c.Code) || c.IsResponse() || len(c.Fields) > maxTemplateFields || len(c.Remark) > 0 {
		return nil
	}
	t := &template{holes: findValues(bytes.Clone(raw)), command: c}
	t.holes = slices.DeleteFunc(t.holes, func(h hole) bool {
		return h.field != opaqueHole && !last.varies(h.field, c.Fields[h.field]) && h.to-h.from < maxTemplateText/8
	})
	t.holes = slices.Clone(t.holes)
	// All is copied into one buffer, which keeps neither header alive, and takes few cache lines.
	text, at := make([]byte, 0, t.textSize(raw)), 0
	if cap(text) > maxTemplateText || len(t.holes) == 0 {
		return nil
	}
	keep := func(b []byte) []byte {
		text = append(text, b...)
		return slices.Clip(text[len(text)-len(b):])
	}
	t.command.Fields, t.command.language, t.command.Remark = slices.Clone(c.Fields), keep(c.language), nil
	for i := range t.holes {
		h := &t.holes[i]
		if scalarEnd(raw, h.from) != h.to {
			return nil
		}
		h.before, at = keep(raw[at:h.from]), h.to
	}
	t.end = keep(raw[at:])
	t.forgetValues()
	for i, f := range t.command.Fields {
		t.command.Fields[i] = Field{keep(f.Name), keep(f.Value)}
	}
	return t
}

// textSize is the size of all that the template keeps of raw.
func (t *template) textSize(raw []byte) int {
	size := len(raw) + len(t.command.language)
	for _, f := range t.command.Fields {
		size += len(f.Name) + len(f.Value)
	}
	for _, h := range t.holes {
		size -= h.to - h.from
		if h.field != opaqueHole {
			size -= len(t.command.Fields[h.field].Value)
		}
	}
	return size
}

func (t *template) varies(i int, f Field) bool {
	if t == nil || i >= len(t.command.Fields) || !bytes.Equal(t.command.Fields[i].Name, f.Name) {
		return false
	}
	return slices.ContainsFunc(t.holes, func(h hole) bool { return h.field == i }) || !bytes.Equal(t.command.Fields[i].Value, f.Value)
}

// forgetValues lets go of the last frame.
func (t *template) forgetValues() {
	for _, h := range t.holes {
		if h.field != opaqueHole {
			t.command.Fields[h.field].Value = nil
		}
	}
}

// findValues returns where a valid header has its id and its fields' values.
func findValues(b []byte) (holes []hole) {
	fields := 0
	for at, more := openObject(b, 0); more; at, more = nextMember(b, at) {
		name, from := readName(b, at)
		if string(name) != "extFields" || b[from] != '{' {
			_, at = readValue(b, from)
			if string(name) == "opaque" {
				holes = append(holes, hole{field: opaqueHole, from: from, to: at})
			}
			continue
		}
		var moreFields bool
		for at, moreFields = openObject(b, from); moreFields; at, moreFields = nextMember(b, at) {
			var value []byte
			_, from = readName(b, at)
			value, at = readValue(b, from)
			if value != nil {
				holes, fields = append(holes, hole{field: fields, from: from, to: at}), fields+1
			}
		}
	}
	return holes
}

// A sendDecoder is Decode with a template, which it makes again at growing intervals while headers do not fit.
type sendDecoder struct {
	template *template
	// misfits counts the sends that have not fitted. Tries is how many more frames are looked at for a new template.
	misfits, tries int
}

func (d *sendDecoder) decode(frame []byte, c *Command) error {
	if d.template != nil {
		if fits, err := d.template.decode(frame, c); fits {
			return err
		}
	}
	if d.tries > 0 {
		d.tries--
		if t := learn(frame, d.template); t != nil {
			d.template, d.tries = t, 0
		}
	}
	err := Decode(frame, c)
	if err == nil && c.Encoding == JSON && IsSend(c.Code) {
		d.misfits++
		if d.misfits&(d.misfits-1) == 0 || d.misfits%maxRelearnInterval == 0 {
			d.tries = maxTries
		}
	}
	return err
}
