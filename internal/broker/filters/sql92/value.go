package sql92

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"strconv"
)

type kind uint8

const (
	null kind = iota
	// failed stands for an exception in Apache's evaluator. Every operator passes it on, so the whole filter misses.
	failed
	isFalse
	isTrue
	text
	// The numbers, narrowest first.
	integer32
	integer64
	double
)

type value struct {
	kind    kind
	integer int64
	float   float64 // This is set for every number.
	text    []byte
}

func truth(holds bool) value {
	if holds {
		return value{kind: isTrue}
	}
	return value{kind: isFalse}
}

func (k kind) isBoolean() bool { return k == isTrue || k == isFalse }
func (k kind) isNumber() bool  { return k >= integer32 }

// compare orders two values that are neither null nor failed. Text takes the type of what it is compared with, and
// ok is false if it cannot. A boolean and a number are merely unequal.
func compare(left, right value) (order int, ok bool) {
	switch {
	case left.kind == text && right.kind == text:
		return bytes.Compare(left.text, right.text), true
	case left.kind == text:
		left = convert(left.text, right.kind)
	case right.kind == text && left.kind.isBoolean():
		return 0, false // Apache converts to a boolean only on the left
	case right.kind == text:
		right = convert(right.text, left.kind)
	}
	switch {
	case left.kind == failed || right.kind == failed:
		return 0, false
	case !left.kind.isNumber() || !right.kind.isNumber():
		return cmp.Compare(left.kind, right.kind), true
	case left.kind == double || right.kind == double:
		return compareDoubles(left.float, right.float), true
	}
	return cmp.Compare(left.integer, right.integer), true
}

// compareDoubles is Java's total order: -0 is below 0, and NaN is above everything.
func compareDoubles(a, b float64) int {
	if a == 0 && b == 0 {
		a, b = math.Copysign(1, a), math.Copysign(1, b)
	}
	return cmp.Compare(-b, -a)
}

func convert(s []byte, to kind) value {
	switch to {
	case integer32:
		return parseInteger(s, to, 32)
	case integer64:
		return parseInteger(s, to, 64)
	case double:
		return parseDouble(s)
	}
	return truth(bytes.EqualFold(s, []byte("true")))
}

func parseInteger(s []byte, to kind, bits int) value {
	// The errors of strconv allocate, so what is plainly no integer is turned away first.
	if len(s) == 0 || len(bytes.TrimLeft(s, "+-0123456789")) > 0 {
		return value{kind: failed}
	}
	n, err := strconv.ParseInt(string(s), 10, bits)
	if err != nil {
		return value{kind: failed}
	}
	return value{kind: to, integer: n, float: float64(n)}
}

// parseDouble takes what Java's Double.valueOf takes.
func parseDouble(s []byte) value {
	s = bytes.TrimFunc(s, func(r rune) bool { return r <= ' ' })
	unsigned := s
	if len(s) > 0 && (s[0] == '+' || s[0] == '-') {
		unsigned = s[1:]
	}
	switch {
	case string(unsigned) == "NaN":
		return value{kind: double, float: math.NaN()}
	case string(unsigned) == "Infinity":
	case bytes.IndexAny(unsigned, ".0123456789") != 0 || bytes.IndexByte(s, '_') >= 0:
		return value{kind: failed}
	case bytes.ContainsAny(s[len(s)-1:], "fFdD"):
		s = s[:len(s)-1]
	}
	f, err := strconv.ParseFloat(string(s), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return value{kind: failed}
	}
	return value{kind: double, float: f}
}
