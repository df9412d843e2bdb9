// Package choice reads one name out of a fixed few, as people type it.
package choice

import (
	"fmt"
	"strings"
)

// Parse returns the option that text names, in any letter case. What says what the options are of.
func Parse[T ~string](what, text string, options ...T) (T, error) {
	for _, option := range options {
		if strings.EqualFold(strings.TrimSpace(text), string(option)) {
			return option, nil
		}
	}
	return "", fmt.Errorf("unknown %s %q: use %s", what, text, List(options...))
}

// List spells two or more options as "a, b or c".
func List[T ~string](options ...T) string {
	names := make([]string, len(options))
	for i, option := range options {
		names[i] = string(option)
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}
