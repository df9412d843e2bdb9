package brokerconf

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/uringmq/uringmq/internal/base/choice"
)

// A confFile gives typed values for keys, and collects what there is to say about them.
// A bad value reads as none and is recorded as a problem, so that one error can list them all.
type confFile struct {
	name    string
	entries []entry
	// known has each key that a rule has looked for, under its lower-case form.
	known                     map[string]string
	problems, warnings, notes []string
}

func newConfFile(name string, entries []entry) *confFile {
	return &confFile{name: name, entries: entries, known: map[string]string{}}
}

var trailingComment = regexp.MustCompile(`(^|[\s\pZ]+)#.*`)

// raw returns the value of key, whatever its letter case in the file. An empty value counts as none.
func (c *confFile) raw(key string) (value string) {
	c.known[strings.ToLower(key)] = key
	spelling := ""
	for _, e := range c.entries {
		if !strings.EqualFold(e.key, key) {
			continue
		}
		if spelling != "" && e.value != value {
			c.reject(key, "is there as both %s and %s, with different values: keep one", spelling, e.key)
		}
		spelling, value = e.key, e.value
	}
	return value
}

func (c *confFile) has(key string) bool {
	return trailingComment.ReplaceAllString(c.raw(key), "") != ""
}

func (c *confFile) text(key string) string {
	value := trailingComment.ReplaceAllString(c.raw(key), "")
	switch {
	case strings.ContainsRune(value, unicode.ReplacementChar):
		c.reject(key, "has a value that is not UTF-8: save the file as UTF-8")
		return ""
	case strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
		c.reject(key, `has a control character in its value: a backslash starts an escape, as in \r`)
		return ""
	case strings.Contains(value, "="): // what follows is another key's, and may be a secret
		c.reject(key, "has a = in its value: give each key a line of its own, and end none with a backslash")
		return ""
	case strings.Contains(value, "${"):
		c.warn(key, "has ${ in its value, which is taken as it stands: nothing is put in its place")
	}
	return value
}

func (c *confFile) path(key string) string {
	value := c.text(key)
	if value != "" && value != c.raw(key) {
		c.reject(key, "has a # that could be a comment or part of the path: put a comment on a line of its own")
	} else if strings.IndexAny(value, `"'~`) == 0 {
		c.warn(key, "starts with %c, which is part of a folder's name here, as it is for RocketMQ: no shell reads this file", value[0])
	}
	return value
}

// word returns a value that cannot contain a #, so that one always starts a comment.
func (c *confFile) word(key string) string {
	value, _, _ := strings.Cut(c.text(key), "#")
	return value
}

// oneOf returns the option that key has, or "".
func (c *confFile) oneOf(key string, options ...string) string {
	value := c.word(key)
	if value == "" {
		return ""
	}
	option, err := choice.Parse("value", value, options...)
	if err != nil {
		c.reject(key, "has the %v", err)
	}
	return option
}

func (c *confFile) boolean(key string) string { return c.oneOf(key, "true", "false") }
func (c *confFile) isOn(key string) bool      { return c.boolean(key) == "true" }

func (c *confFile) number(key string, least, most int64) (number int64, ok bool) {
	value := c.word(key)
	if value == "" {
		return 0, false
	}
	number, err := strconv.ParseInt(value, 10, 64)
	if err != nil || number < least || number > most {
		c.reject(key, "is %q: give a whole number from %d to %d", value, least, most)
		return 0, false
	}
	return number, true
}

func (c *confFile) host(key string) string {
	host := strings.Trim(c.word(key), "[]")
	if strings.ContainsAny(host, " \t,;/\"'") || strings.Count(host, ":") == 1 {
		c.reject(key, "is %q: give one IP address or host name, without a port", host)
	}
	return host
}

func (c *confFile) port(key string) string { return c.amount(0, math.MaxUint16, "")(key) }

// amount returns a reader of a number, which adds the unit that the flag needs.
func (c *confFile) amount(least, most int64, unit string) func(key string) string {
	return func(key string) string {
		if number, ok := c.number(key, least, most); ok {
			return fmt.Sprint(number, unit)
		}
		return ""
	}
}

// isAhead reports whether key has a time, in Unix milliseconds, that is yet to come.
func (c *confFile) isAhead(key string) bool {
	millis, _ := c.number(key, math.MinInt64, math.MaxInt64)
	return millis > time.Now().UnixMilli()
}

func (c *confFile) reject(key, format string, args ...any) {
	appendOnce(&c.problems, key, format, args...)
}
func (c *confFile) warn(key, format string, args ...any) {
	appendOnce(&c.warnings, key, format, args...)
}
func (c *confFile) note(key, format string, args ...any) { appendOnce(&c.notes, key, format, args...) }

// appendOnce adds a sentence about key to list. Several rules may read the same key.
func appendOnce(list *[]string, key, format string, args ...any) {
	if text := key + " " + fmt.Sprintf(format, args...); !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}
