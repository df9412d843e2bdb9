package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/uringmq/uringmq/internal/base/escape"
)

// WriteText writes a report that has results, for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	if r.Comparison != nil {
		return r.Comparison.writeText(w, r.headline(), r.warnings())
	}
	return writeText(w, r.headline(), r.tables(), slices.Concat(r.remarks(), r.Conclusions, r.Verdict.sentences()))
}

func writeText(w io.Writer, headline string, tables []table, sentences []string) error {
	var text strings.Builder
	fmt.Fprintln(&text, escape.Line(headline))
	for _, t := range tables {
		t.writeTo(&text)
	}
	text.WriteString("\n")
	for _, sentence := range sentences {
		fmt.Fprintln(&text, escape.Line(sentence))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (t *table) writeTo(text *strings.Builder) {
	text.WriteString("\n")
	if t.Title != "" {
		fmt.Fprintln(text, escape.Line(t.Title))
	}
	width := 0
	for _, row := range t.Rows {
		width = max(width, utf8.RuneCountInString(escape.Line(row[0])))
	}
	columns := tabwriter.NewWriter(text, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range append([][]string{t.Header}, t.Rows...) {
		line := fmt.Sprintf("%-*s\t", width, escape.Line(row[0]))
		for i, cell := range row[1:] {
			if t.Prose && i == len(row)-2 {
				line += strings.TrimRight("  "+escape.Line(cell), " ")
			} else {
				line += escape.Line(cell) + "\t"
			}
		}
		_, _ = fmt.Fprintln(columns, line) // a strings.Builder never fails
	}
	_ = columns.Flush()
}
