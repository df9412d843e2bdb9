// Package sql92 is RocketMQ's SQL92 message filter: a condition over a message's properties.
//
// It selects the messages that Apache's broker selects, oddities included, with two exceptions. Text after a
// complete expression is refused, where Apache ignores it. And only ASCII digits make a property a number.
package sql92

import (
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/record"
)

const (
	maxLength = 16 << 10 // bytes
	maxDepth  = 64       // of parentheses, and of operators applied to each other's results
)

// Expression is a parsed filter. It is safe for concurrent use.
type Expression struct{ root node }

// Parse reads a filter of at most 16 KiB, nested at most 64 deep. An error gives the line and column of its cause.
func Parse(text string) (*Expression, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("the expression has %d bytes, and the limit is %d", len(text), maxLength)
	}
	tree, err := parse(text)
	if err != nil {
		return nil, err
	}
	var c compiler
	root := c.condition(c.disjunction(tree))
	if c.err != nil {
		return nil, c.err
	}
	return &Expression{root}, nil
}

// Matches reports whether the expression is TRUE of a message: neither FALSE nor NULL, and reached without
// needing a number from a property that holds none.
func (e *Expression) Matches(properties record.Properties) bool {
	return e.root(properties).kind == isTrue
}
