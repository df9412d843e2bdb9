package sql92

import (
	"bytes"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// A node computes part of an expression. None evaluates an operand twice, so the cost is linear in the text.
type node func(record.Properties) value

func constant(v value) node { return func(record.Properties) value { return v } }

// property treats an empty value as missing, since Apache drops it when it decodes a message.
func property(name string) node {
	return func(p record.Properties) value {
		if found := p.Get(name); len(found) > 0 {
			return value{kind: text, text: found}
		}
		return value{}
	}
}

// apply is f of the operand, unless that is null or failed.
func apply(operand node, f func(value) value) node {
	return func(p record.Properties) value {
		v := operand(p)
		if v.kind == null || v.kind == failed {
			return v
		}
		return f(v)
	}
}

func not(operand node) node {
	return apply(operand, func(v value) value { return truth(v.kind == isFalse) })
}

// minus makes null of anything but a number, and so of any property.
func minus(operand node) node {
	return apply(operand, func(v value) value {
		if !v.kind.isNumber() {
			return value{}
		}
		v.integer = -v.integer
		if v.kind == double {
			v.float = -v.float
		} else {
			v.float = float64(v.integer)
		}
		return v
	})
}

// logic is AND if isFalse decides it, and OR if isTrue does.
func logic(decisive kind, terms []node) node {
	return func(p record.Properties) value {
		result := truth(decisive == isFalse)
		for _, term := range terms {
			switch v := term(p); v.kind {
			case decisive, failed:
				return v
			case null:
				result = v
			}
		}
		return result
	}
}

// equal is lopsided about null, as Apache's is. That makes it IS NULL too, given a null on the right.
func equal(left, right node) node {
	return func(p record.Properties) value {
		l, r := left(p), right(p)
		switch {
		case l.kind == failed || r.kind == failed:
			return value{kind: failed}
		case r.kind == null:
			return truth(l.kind == null)
		case l.kind == null:
			return l
		}
		order, ok := compare(l, r)
		if !ok {
			return value{kind: failed}
		}
		return truth(order == 0)
	}
}

// An ordering says which results of compare make it true.
type ordering struct{ below, same, above bool }

var orderings = map[string]ordering{
	"<":  {below: true},
	"<=": {below: true, same: true},
	">":  {above: true},
	">=": {above: true, same: true},
}

// test orders two properties as doubles.
func (o ordering) test(l, r value) value {
	if r.kind == null || r.kind == failed {
		return r
	}
	if l.kind == text && r.kind == text {
		if l = parseDouble(l.text); l.kind == failed {
			return l
		}
	}
	order, ok := compare(l, r)
	if !ok {
		return value{kind: failed}
	}
	return truth(order < 0 && o.below || order == 0 && o.same || order > 0 && o.above)
}

func ordered(left node, o ordering, right node) node {
	return func(p record.Properties) value {
		l := left(p)
		if l.kind == null || l.kind == failed {
			return l
		}
		return o.test(l, right(p))
	}
}

func between(subject, low, high node) node {
	atLeast, atMost := orderings[">="], orderings["<="]
	return func(p record.Properties) value {
		v := subject(p)
		if v.kind == null || v.kind == failed {
			return v
		}
		first := atLeast.test(v, low(p))
		if first.kind == isFalse || first.kind == failed {
			return first
		}
		if second := atMost.test(v, high(p)); second.kind != isTrue {
			return second
		}
		return first
	}
}

func in(subject node, literals []string) node {
	members := make(map[string]bool, len(literals))
	for _, literal := range literals {
		members[unquote(literal)] = true
	}
	return apply(subject, func(v value) value { return truth(members[string(v.text)]) })
}

var searches = map[string]func(s, pattern []byte) bool{
	"CONTAINS":   bytes.Contains,
	"STARTSWITH": bytes.HasPrefix,
	"ENDSWITH":   bytes.HasSuffix,
}

// search is false, negated or not, if it has nothing to look in or nothing to look for.
func search(subject node, finds func(s, pattern []byte) bool, pattern []byte, negated bool) node {
	if len(pattern) == 0 {
		return constant(truth(false))
	}
	return func(p record.Properties) value {
		v := subject(p)
		if v.kind == failed {
			return v
		}
		return truth(v.kind == text && finds(v.text, pattern) != negated)
	}
}
