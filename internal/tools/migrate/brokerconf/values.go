package brokerconf

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/uringmq/uringmq/internal/base/choice"
)

var trailingComment = regexp.MustCompile(`(^|[\s\pZ]+)#.*`)

// raw returns the value of key, in whatever letter case the file has that. An empty value counts as none.
func (t *translator) raw(key string) (value string) {
	t.known[strings.ToLower(key)] = key
	spelling := ""
	for _, e := range t.entries {
		if !strings.EqualFold(e.key, key) {
			continue
		}
		if spelling != "" && e.value != value {
			t.refuse(key, "is there as both %s and %s, with different values: keep one", spelling, e.key)
		}
		spelling, value = e.key, e.value
	}
	return value
}

func (t *translator) has(key string) bool {
	return trailingComment.ReplaceAllString(t.raw(key), "") != ""
}

func (t *translator) text(key string) string {
	value := trailingComment.ReplaceAllString(t.raw(key), "")
	switch {
	case strings.ContainsRune(value, unicode.ReplacementChar):
		t.refuse(key, "has a value that is not UTF-8: save the file as UTF-8")
		return ""
	case strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
		t.refuse(key, `has a control character in its value: a backslash starts an escape, as in \r`)
		return ""
	case strings.Contains(value, "="): // what follows is another key's, and may be a secret
		t.refuse(key, "has a = in its value: give each key a line of its own, and end none with a backslash")
		return ""
	case strings.Contains(value, "${"):
		t.warn(key, "has ${ in its value, which is taken as it stands: nothing is put in its place")
	}
	return value
}

func (t *translator) path(key string) string {
	value := t.text(key)
	if value != "" && value != t.raw(key) {
		t.refuse(key, "has a # that could be a comment or part of the path: put a comment on a line of its own")
	} else if strings.IndexAny(value, `"'~`) == 0 {
		t.warn(key, "starts with %c, which is part of a folder's name here, as it is for RocketMQ: no shell reads this file", value[0])
	}
	return value
}

// word returns a value of which a # can be no part.
func (t *translator) word(key string) string {
	value, _, _ := strings.Cut(t.text(key), "#")
	return value
}

// oneOf returns the option that key has, or "".
func (t *translator) oneOf(key string, options ...string) string {
	value := t.word(key)
	if value == "" {
		return ""
	}
	option, err := choice.Parse("value", value, options...)
	if err != nil {
		t.refuse(key, "has the %v", err)
	}
	return option
}

func (t *translator) boolean(key string) string { return t.oneOf(key, "true", "false") }
func (t *translator) isOn(key string) bool      { return t.boolean(key) == "true" }

func (t *translator) number(key string, least, most int64) (number int64, ok bool) {
	value := t.word(key)
	if value == "" {
		return 0, false
	}
	number, err := strconv.ParseInt(value, 10, 64)
	if err != nil || number < least || number > most {
		t.refuse(key, "is %q: give a whole number from %d to %d", value, least, most)
		return 0, false
	}
	return number, true
}
