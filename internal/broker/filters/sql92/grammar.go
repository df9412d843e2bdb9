package sql92

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// The grammar, loosest binding first. One token decides every choice, so the parser never backtracks, and only
// parentheses make it recurse.
type (
	disjunction struct {
		Terms []*conjunction `parser:"@@ ('OR' @@)*"`
	}
	conjunction struct {
		Terms []*equality `parser:"@@ ('AND' @@)*"`
	}
	equality struct {
		Left  *comparison     `parser:"@@"`
		Tests []*equalityTest `parser:"@@*"`
	}
	equalityTest struct {
		Operator string      `parser:"  @('=' | '<>')"`
		Right    *comparison `parser:"  @@"`
		NotNull  bool        `parser:"| 'IS' @'NOT'? 'NULL'"`
	}
	comparison struct {
		Left  *unary            `parser:"@@"`
		Tests []*comparisonTest `parser:"@@*"`
	}
	comparisonTest struct {
		Order   string   `parser:"  @('<' | '<=' | '>' | '>=')"`
		Right   *unary   `parser:"  @@"`
		Not     bool     `parser:"| @'NOT'? ("`
		Low     *unary   `parser:"    'BETWEEN' @@"`
		High    *unary   `parser:"    'AND' @@"`
		In      []string `parser:"  | 'IN' '(' @String (',' @String)* ')'"`
		Search  string   `parser:"  | @('CONTAINS' | 'STARTSWITH' | 'ENDSWITH')"`
		Pattern string   `parser:"    @String )"`
	}
	unary struct {
		Pos      lexer.Position
		Prefixes []string     `parser:"@('+' | '-' | 'NOT')*"`
		Name     string       `parser:"( @Name"`
		Text     string       `parser:"| @String"`
		Integer  string       `parser:"| @Integer"`
		Float    string       `parser:"| @Float"`
		Word     string       `parser:"| @('TRUE' | 'FALSE' | 'NULL')"`
		Group    *disjunction `parser:"| '(' @@ ')' )"`
	}
)

var keywords = []string{"AND", "BETWEEN", "CONTAINS", "ENDSWITH", "FALSE", "IN", "IS", "NOT", "NULL", "OR", "STARTSWITH", "TRUE"}

var parser = sync.OnceValue(func() *participle.Parser[disjunction] {
	tokens := lexer.MustSimple([]lexer.SimpleRule{
		{Name: "space", Pattern: `[ \t\n\r\f]+|--[^\n\r]*|/\*(?s:.*?)\*/`},
		{Name: "Name", Pattern: `[A-Za-z_$][A-Za-z0-9_$]*`},
		{Name: "Keyword", Pattern: strings.Join(keywords, "|")}, // A keyword is read as a Name first, since a name may begin with one.
		{Name: "String", Pattern: `'(?:''|[^'])*'`},
		{Name: "Float", Pattern: `(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+`},
		{Name: "Integer", Pattern: `(?:0|[1-9]\d*)[lL]?`},
		{Name: "Sign", Pattern: `<>|<=|>=|[-+=<>(),]`},
	})
	markKeyword := func(token lexer.Token) (lexer.Token, error) {
		if word := strings.ToUpper(token.Value); slices.Contains(keywords, word) {
			token.Type, token.Value = tokens.Symbols()["Keyword"], word
		}
		return token, nil
	}
	return participle.MustBuild[disjunction](participle.Lexer(tokens), participle.Map(markKeyword, "Name"), participle.UseLookahead(0))
})

func parse(text string) (*disjunction, error) {
	tokens, err := parser().Lex("", strings.NewReader(text))
	if err != nil {
		return nil, explain(err, text)
	}
	depth := 0
	for _, token := range tokens {
		switch token.Value {
		case "(":
			depth++
			if depth > maxDepth {
				return nil, errorAt(token.Pos, tooDeep)
			}
		case ")":
			depth--
		}
	}
	tree, err := parser().ParseString("", text)
	if err != nil {
		return nil, explain(err, text)
	}
	return tree, nil
}

var tooDeep = fmt.Sprintf("the expression is nested more than %d deep", maxDepth)

// explain words an error of the parser's without the names of the grammar's types.
func explain(err error, text string) error {
	var located participle.Error
	if !errors.As(err, &located) {
		return err
	}
	at := located.Position()
	rest := text[min(at.Offset, len(text)):]
	switch {
	case rest == "":
		return errorAt(at, "the expression ends too soon")
	case rest[0] == '\'' && strings.Count(rest, "'")%2 == 1:
		return errorAt(at, "a string lacks its closing quote")
	case strings.HasPrefix(rest, "/*"):
		return errorAt(at, "a comment lacks its closing */")
	case strings.HasPrefix(rest, "!="):
		return errorAt(at, "write <> for !=")
	}
	return errorAt(at, fmt.Sprintf("unexpected %.20q", rest))
}

func errorAt(at lexer.Position, cause string) error {
	return fmt.Errorf("line %d, column %d: %s", at.Line, at.Column, cause)
}

func unquote(literal string) string {
	return strings.ReplaceAll(literal[1:len(literal)-1], "''", "'")
}
