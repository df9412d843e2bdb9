package record

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The properties that the store itself reads.
const (
	PropertyTag       = "TAGS"
	PropertyKeys      = "KEYS"
	PropertyUniqueKey = "UNIQ_KEY"
)

// The separators of Properties. They cannot be escaped.
const (
	nameEnd  = '\x01'
	ValueEnd = '\x02'
)

// Properties is name, nameEnd, value, ValueEnd, repeated. The last ValueEnd is optional.
type Properties []byte

// All yields each name and value.
func (p Properties) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := []byte(p); len(rest) > 0; {
			pair := rest
			if end := bytes.IndexByte(rest, ValueEnd); end >= 0 {
				pair, rest = rest[:end], rest[end+1:]
			} else {
				rest = nil
			}
			if at := bytes.IndexByte(pair, nameEnd); at > 0 && !yield(pair[:at], pair[at+1:]) {
				return
			}
		}
	}
}

// Get returns the value of name, or nil. As in the clients, the last one wins.
func (p Properties) Get(name string) (found []byte) {
	for n, value := range p.All() {
		if string(n) == name {
			found = value
		}
	}
	return found
}

// AppendExcept appends the properties that drop does not name. Dst may be p[:0].
func (p Properties) AppendExcept(dst Properties, drop func(name []byte) bool) Properties {
	for rest := p; len(rest) > 0; {
		pair := rest
		if end := bytes.IndexByte(rest, ValueEnd); end >= 0 {
			pair = rest[:end+1]
		}
		rest = rest[len(pair):]
		if at := bytes.IndexByte(pair, nameEnd); at <= 0 || !drop(pair[:at]) {
			dst = append(dst, pair...)
		}
	}
	return dst
}

// Without returns a copy that lacks the named properties.
func (p Properties) Without(names ...string) Properties {
	return p.AppendExcept(nil, func(name []byte) bool { return slices.Contains(names, string(name)) })
}

// Same reports whether both have the same names and values, in any order, apart from the one ignored.
func (p Properties) Same(other Properties, ignored string) bool {
	table := func(p Properties) map[string]string {
		values := map[string]string{}
		for name, value := range p.All() {
			values[string(name)] = string(value)
		}
		delete(values, ignored)
		return values
	}
	return bytes.Equal(p, other) || maps.Equal(table(p), table(other))
}

// HasSeparator reports whether text is unfit to be a name or a value.
func HasSeparator(text string) bool {
	return strings.IndexByte(text, nameEnd) >= 0 || strings.IndexByte(text, ValueEnd) >= 0
}

// AppendProperty adds one property to p.
func AppendProperty[T string | []byte](p Properties, name string, value T) Properties {
	if len(p) > 0 && p[len(p)-1] != ValueEnd {
		p = append(p, ValueEnd)
	}
	return append(append(append(append(p, name...), nameEnd), value...), ValueEnd)
}

// CheckLabels reports a tag or a key that AppendLabels could not keep apart from its neighbours.
func CheckLabels(tag string, keys []string) error {
	if HasSeparator(tag) {
		return fmt.Errorf("the tag %q contains byte 0x01 or 0x02", tag)
	}
	for _, key := range keys {
		if key == "" || strings.Contains(key, " ") || HasSeparator(key) {
			return fmt.Errorf("the key %q is empty, or contains a space or byte 0x01 or 0x02", key)
		}
	}
	return nil
}

// AppendLabels adds a tag and keys to p, where there are any.
func AppendLabels(p Properties, tag string, keys []string) Properties {
	if tag != "" {
		p = AppendProperty(p, PropertyTag, tag)
	}
	for i, key := range keys {
		if i == 0 {
			p = AppendProperty(p, PropertyKeys, key)
		} else {
			p[len(p)-1] = ' '
			p = append(append(p, key...), ValueEnd)
		}
	}
	return p
}

// Labels are the properties by which a record is filtered and found.
type Labels struct {
	Tag, UniqueKey []byte
	// SpacedKeys holds the application's keys, with spaces between them.
	SpacedKeys []byte
}

// Labels finds them all in one pass.
func (p Properties) Labels() (l Labels) {
	l.find(p)
	return l
}

// find runs for every stored message, so it searches only for the end of each value, and knows its names by their bytes.
func (l *Labels) find(p []byte) {
	const tag, keys, uniqueKey = PropertyTag + string(nameEnd), PropertyKeys + string(nameEnd), PropertyUniqueKey + string(nameEnd)
	*l = Labels{}
	for len(p) > 0 {
		pair := p
		if end := bytes.IndexByte(p, ValueEnd); end >= 0 {
			pair, p = p[:end], p[end+1:]
		} else {
			p = nil
		}
		switch {
		case len(pair) >= len(uniqueKey) && string(pair[:len(uniqueKey)]) == uniqueKey:
			l.UniqueKey = pair[len(uniqueKey):]
		case len(pair) >= len(tag) && string(pair[:len(tag)]) == tag:
			l.Tag = pair[len(tag):]
		case len(pair) >= len(keys) && string(pair[:len(keys)]) == keys:
			l.SpacedKeys = pair[len(keys):]
		}
	}
}

// Keys yields the unique key and each of the application's keys.
func (l *Labels) Keys() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if len(l.UniqueKey) > 0 && !yield(l.UniqueKey) {
			return
		}
		for rest := l.SpacedKeys; len(rest) > 0; {
			var key []byte
			key, rest, _ = bytes.Cut(rest, []byte{' '})
			if len(key) > 0 && !yield(key) {
				return
			}
		}
	}
}

// HasKey reports whether key is one of those that Labels.Keys yields.
func (r Record) HasKey(key string) bool {
	labels := r.Properties().Labels()
	for candidate := range labels.Keys() {
		if string(candidate) == key {
			return true
		}
	}
	return false
}

// TagCode is Java's hash of a string, which runs over UTF-16 code units.
func TagCode(tag []byte) int32 {
	var code int32
	for len(tag) > 0 {
		r, size := rune(tag[0]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRune(tag)
		}
		if r > 0xFFFF {
			high, low := utf16.EncodeRune(r)
			code, r = 31*code+high, low
		}
		code, tag = 31*code+r, tag[size:]
	}
	return code
}
