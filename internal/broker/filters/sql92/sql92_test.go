package sql92

import (
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// properties reads "name=value;name=value".
func properties(pairs string) record.Properties {
	return record.Properties(strings.NewReplacer("=", "\x01", ";", "\x02").Replace(pairs))
}

// Each verdict is that of Apache's evaluator, release 5.3.3.
var verdicts = []struct {
	expression, properties string
	want                   bool
}{
	{"TAGS in ('a', 'b') and n between 0 and 3", "TAGS=b;n=3", true},
	{"TAGS in ('a', 'b') and n between 0 and 3", "TAGS=b;n=4", false},
	{"tags = 'b'", "TAGS=b", false},
	{"a = 'it''s' /* why */ -- and why\n AND not$ = 1", "a=it's;not$=1", true},
	{"a = 1 OR b = 1 AND c = 1", "a=1;b=0;c=0", true},
	{"(a = 1 OR b = 1) AND c = 1", "a=1;b=0;c=0", false},
	{"a > 1 = TRUE", "a=2", true},
	{"a NOT BETWEEN 5 AND 1", "a=3", true},
	{"a BETWEEN -2 AND +2", "a=-2", true},

	// NOT binds to the property alone, and a bare property is false.
	{"NOT a = 1", "a=2", false},
	{"NOT (a = 1)", "a=2", true},
	{"a", "a=true", false},
	{"NOT a", "a=true", true},

	// What is missing or empty is NULL.
	{"a <> 1", "", false},
	{"NOT (a > 1)", "", false},
	{"a NOT IN ('x')", "", false},
	{"a NOT IN ('x')", "a=y", true},
	{"a IS NULL", "a=", true},
	{"a IS NOT NULL", "a=0", true},
	{"a > 1 OR TRUE", "", true},
	{"NOT (a > 1 AND FALSE)", "", true},
	{"NOT (a > 1 OR FALSE)", "", false},
	{"a NOT BETWEEN b AND 5", "a=6", true},
	{"a = b", "", true},
	{"a <> b", "a=1", true},
	{"a <> b", "b=1", false},
	{"-a IS NULL", "a=1", true},

	{"a CONTAINS 'el' AND a STARTSWITH 'he' AND a ENDSWITH 'lo'", "a=hello", true},
	{"a NOT STARTSWITH 'el'", "a=hello", true},
	{"a NOT CONTAINS 'x'", "", false},
	{"NOT (a CONTAINS 'x')", "", true},
	{"a CONTAINS '' OR a NOT CONTAINS ''", "a=x", false},

	// A property takes the literal's type. If it cannot, the whole expression misses.
	{"a = 1", "a=+01", true},
	{"a > 1", "a=1.5", false},
	{"a > 1.0", "a=1.5", true},
	{"a > 1 OR TRUE", "a=x", false},
	{"TRUE OR a > 1", "a=x", true},
	{"a > 1L", "a=2147483648", false},
	{"a < 2147483648", "a=-2147483649", true},
	{"a > 9007199254740992", "a=9007199254740993", true},
	{"a = TRUE AND b = FALSE", "a=tRuE;b=1", true},
	{"TRUE = a", "a=true", false},
	{"a = b", "a=1;b=1.0", false},
	{"a >= b AND a <= b", "a=1;b=1.0", true},
	{"a < b", "a=x;b=y", false},

	// Doubles are Java's.
	{"a = 1.5", "a= 15e-1f ", true},
	{"a = 3.0", "a=0x1.8p1", true},
	{"a > 1.0", "a=1_0", false},
	{"a > 1.0", "a=inf", false},
	{"a > 1.0", "a=1e999", true},
	{"a > b", "a=NaN;b=Infinity", true},
	{"a < b", "a=-0;b=0", true},
}

func TestMatches(t *testing.T) {
	for _, c := range verdicts {
		e, err := Parse(c.expression)
		if err != nil {
			t.Errorf("%s: %v", c.expression, err)
		} else if got := e.Matches(properties(c.properties)); got != c.want {
			t.Errorf("%s of %q is %v", c.expression, c.properties, got)
		}
	}
}

var refusals = []struct{ expression, want string }{
	{"", "line 1, column 1: the expression ends too soon"},
	{"a = 1 AND", "column 10: the expression ends too soon"},
	{"(a = 1", "column 7: the expression ends too soon"},
	{"a = 1\n  b = 2", `line 2, column 3: unexpected "b = 2"`},
	{"a LIKE 'x'", `column 3: unexpected "LIKE 'x'"`},
	{"a + 1 > 2", `column 3: unexpected "+ 1 > 2"`},
	{"a = 007", `column 6: unexpected "07"`},
	{"a IN (1)", `column 7: unexpected "1)"`},
	{"in = 1", `column 1: unexpected "in = 1"`},
	{"a = \x1b[2J", `column 5: unexpected "\x1b[2J"`},
	{"a != 1", "column 3: write <> for !="},
	{"a = 'x", "column 5: a string lacks its closing quote"},
	{"a /* x", "column 3: a comment lacks its closing */"},
	{"a = NULL", "column 5: nothing equals NULL"},
	{"TRUE = 1", "column 8: TRUE and FALSE cannot be compared"},
	{"a > 'x'", "column 5: only numbers and properties have an order"},
	{"1 < a < 3", "column 1: only numbers and properties have an order"},
	{"a BETWEEN 2 AND 1.5", "column 11: the bounds of BETWEEN are reversed"},
	{"'a' IN ('a')", "column 1: IN needs a property"},
	{"a AND 1", "column 7: a condition is needed"},
	{"a > 0.0", "column 5: RocketMQ has no floating-point zero"},
	{"a > 1e999", "column 5: the number is too large"},
	{"a > 9223372036854775808", "column 5: the integer does not fit"},
	{strings.Repeat("(", 8000), "column 65: the expression is nested more than 64 deep"},
	{strings.Repeat("NOT ", 65) + "a", "nested more than 64 deep"},
	{"a" + strings.Repeat(" = a", 65), "nested more than 64 deep"},
	{"a" + strings.Repeat(" ", maxLength), "has 16385 bytes, and the limit is 16384"},
}

func TestRefusals(t *testing.T) {
	for _, c := range refusals {
		if _, err := Parse(c.expression); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %s", c.expression, err, c.want)
		}
	}
}

func TestTheLargestExpressionsWork(t *testing.T) {
	for _, expression := range []string{
		strings.Repeat("(", maxDepth) + "a = 1" + strings.Repeat(")", maxDepth),
		strings.Repeat("a = 2 OR ", maxLength/9-1) + "a = 1",
		// This would never end if BETWEEN evaluated its subject once for each bound.
		strings.Repeat("-(", 31) + "a" + strings.Repeat(") BETWEEN 1 AND 2", 31) + " IS NULL",
	} {
		if e, err := Parse(expression); err != nil || !e.Matches(properties("a=1")) {
			t.Errorf("%.40q does not match (error: %v)", expression, err)
		}
	}
}

func TestMatchingDoesNotAllocate(t *testing.T) {
	e, err := Parse("TAGS IN ('a', 'b') AND n BETWEEN 1 AND 9 AND price > 1.5 AND n < price AND ok = TRUE AND TAGS CONTAINS 'b'")
	if err != nil {
		t.Fatal(err)
	}
	hit, miss := properties("TAGS=b;n=3;price=19.99;ok=true"), properties("TAGS=b;n=many")
	if allocations := testing.AllocsPerRun(100, func() {
		if !e.Matches(hit) || e.Matches(miss) {
			t.Fatal("wrong verdict")
		}
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzExpression(f *testing.F) {
	for _, c := range verdicts {
		f.Add(c.expression, c.properties)
	}
	for _, c := range refusals {
		f.Add(c.expression[:min(len(c.expression), 300)], "a=1")
	}
	f.Fuzz(func(t *testing.T, expression, pairs string) {
		e, err := Parse(expression)
		if err != nil {
			if len(expression) <= maxLength && !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("an error without a position: %v", err)
			}
			return
		}
		p := properties(pairs)
		matches := e.Matches(p)
		if opposite, err := Parse("NOT (" + expression + "\n)"); err == nil && matches && opposite.Matches(p) {
			t.Fatal("both the expression and its negation match")
		}
	})
}
