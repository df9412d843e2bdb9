package sql92

import (
	"math"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// An operand is a compiled part of an expression, with what the checks need to know of it.
type operand struct {
	node       node
	at         lexer.Position
	depth      int
	literal    *value
	isProperty bool
	isBoolean  bool
}

// A compiler turns the syntax tree into nodes. It keeps the first error that it meets.
type compiler struct{ err error }

func (c *compiler) refuse(at lexer.Position, cause string) {
	if c.err == nil {
		c.err = errorAt(at, cause)
	}
}

// result describes the boolean n, which is computed from operands.
func (c *compiler) result(n node, operands ...operand) operand {
	o := operand{node: n, at: operands[0].at, isBoolean: true}
	for _, each := range operands {
		o.depth = max(o.depth, each.depth+1)
	}
	if o.depth > maxDepth {
		c.refuse(o.at, tooDeep)
	}
	return o
}

// condition is o where a boolean is needed. A bare property passes, but is never true.
func (c *compiler) condition(o operand) node {
	if o.isProperty {
		return apply(o.node, func(value) value { return truth(false) })
	}
	if !o.isBoolean {
		c.refuse(o.at, "a condition is needed here")
	}
	return o.node
}

func (c *compiler) disjunction(d *disjunction) operand {
	return join(c, isTrue, d.Terms, func(term *conjunction) operand { return join(c, isFalse, term.Terms, c.equality) })
}

func join[T *conjunction | *equality](c *compiler, decisive kind, terms []T, compile func(T) operand) operand {
	if len(terms) == 1 {
		return compile(terms[0])
	}
	operands, nodes := make([]operand, len(terms)), make([]node, len(terms))
	for i, term := range terms {
		operands[i] = compile(term)
		nodes[i] = c.condition(operands[i])
	}
	return c.result(logic(decisive, nodes), operands...)
}

func (c *compiler) equality(e *equality) operand {
	left := c.comparison(e.Left)
	for _, test := range e.Tests {
		right := operand{node: constant(value{})}
		if test.Right != nil {
			right = c.comparison(test.Right)
			c.checkEquatable(left, right)
		}
		left = c.result(notIf(test.NotNull || test.Operator == "<>", equal(left.node, right.node)), left, right)
	}
	return left
}

func notIf(negated bool, n node) node {
	if negated {
		return not(n)
	}
	return n
}

func (c *compiler) checkEquatable(left, right operand) {
	for _, o := range []operand{left, right} {
		if o.literal != nil && o.literal.kind == null {
			c.refuse(o.at, "nothing equals NULL: write IS NULL or IS NOT NULL")
		}
	}
	if left.literal != nil && right.literal != nil && left.isBoolean && !right.isBoolean {
		c.refuse(right.at, "TRUE and FALSE cannot be compared with this")
	}
}

func (c *compiler) comparison(tree *comparison) operand {
	left := c.unary(tree.Left)
	for _, test := range tree.Tests {
		left = c.comparisonTest(left, test)
	}
	return left
}

func (c *compiler) comparisonTest(left operand, test *comparisonTest) operand {
	switch {
	case test.Right != nil:
		right := c.unary(test.Right)
		c.checkOrdered(left, right)
		return c.result(ordered(left.node, orderings[test.Order], right.node), left, right)
	case test.Low != nil:
		low, high := c.unary(test.Low), c.unary(test.High)
		c.checkOrdered(left, low, high)
		if !test.Not && low.literal != nil && high.literal != nil {
			if order, _ := compare(*low.literal, *high.literal); order > 0 {
				c.refuse(low.at, "the bounds of BETWEEN are reversed")
			}
		}
		return c.result(notIf(test.Not, between(left.node, low.node, high.node)), left, low, high)
	case test.In != nil:
		if !left.isProperty {
			c.refuse(left.at, "IN needs a property on its left")
		}
		return c.result(notIf(test.Not, in(left.node, test.In)), left)
	}
	return c.result(search(left.node, searches[test.Search], []byte(unquote(test.Pattern)), test.Not), left)
}

func (c *compiler) checkOrdered(operands ...operand) {
	for _, o := range operands {
		if o.isBoolean || o.literal != nil && !o.literal.kind.isNumber() {
			c.refuse(o.at, "only numbers and properties have an order")
		}
	}
}

func (c *compiler) unary(u *unary) operand {
	o := c.primary(u)
	o.at = u.Pos
	for i := len(u.Prefixes) - 1; i >= 0; i-- {
		switch u.Prefixes[i] {
		case "NOT":
			o = c.result(not(c.condition(o)), o)
		case "-":
			o = c.result(minus(o.node), o)
			o.isBoolean = false
		}
	}
	return o
}

func (c *compiler) primary(u *unary) operand {
	switch {
	case u.Group != nil:
		return c.disjunction(u.Group)
	case u.Name != "":
		return operand{node: property(u.Name), isProperty: true}
	}
	v := c.literal(u)
	return operand{node: constant(v), literal: &v, isBoolean: u.Word != ""}
}

func (c *compiler) literal(u *unary) value {
	switch {
	case u.Text != "":
		return value{kind: text, text: []byte(unquote(u.Text))}
	case u.Integer != "":
		v := parseInteger([]byte(strings.TrimRight(u.Integer, "lL")), integer64, 64)
		if v.kind == failed {
			c.refuse(u.Pos, "the integer does not fit in 64 bits")
		} else if v.integer <= math.MaxInt32 {
			v.kind = integer32
		}
		return v
	case u.Float != "":
		f, err := strconv.ParseFloat(u.Float, 64)
		if err != nil {
			c.refuse(u.Pos, "the number is too large")
		} else if f == 0 {
			c.refuse(u.Pos, "RocketMQ has no floating-point zero: write 0")
		}
		return value{kind: double, float: f}
	case u.Word == "NULL":
		return value{}
	}
	return truth(u.Word == "TRUE")
}
