package display

import (
	"cmp"
	"encoding/json"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/uringmq/uringmq/internal/base/escape"
)

// alignedRows is how many rows a table buffers to line up their columns.
const alignedRows = 1000

// A Table prints rows as they come: in columns, or as a JSON object on each line.
type Table struct {
	out     io.Writer
	columns *tabwriter.Writer
	// json is nil for columns.
	json *json.Encoder
	rows int
}

// NewTable returns a table that writes to out. The caller must flush it.
func NewTable(out io.Writer, asJSON bool) *Table {
	t := &Table{out: out, columns: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	if asJSON {
		t.json = json.NewEncoder(out)
		t.json.SetEscapeHTML(false)
	}
	return t
}

// Rows counts the rows so far.
func (t *Table) Rows() int { return t.rows }

// Flush writes the buffered rows.
func (t *Table) Flush() error { return t.columns.Flush() }

// IsJSON reports whether the rows are JSON objects.
func (t *Table) IsJSON() bool { return t.json != nil }

// section prints rows under a title and their own heading, or nothing if there are none.
func section[T any](t *Table, title string, layout Layout[T], rows []T) error {
	if len(rows) == 0 {
		return nil
	}
	if _, err := io.WriteString(t.out, "\n"+title+":\n"); err != nil {
		return err
	}
	own := NewTable(t.out, false)
	printRow := layout.Printer(own)
	for _, row := range rows {
		if err := printRow(row); err != nil {
			return err
		}
	}
	return own.Flush()
}

// A fact is a line of a summary.
type fact struct{ name, value string }

func summarize(t *Table, facts ...fact) error {
	var lines strings.Builder
	for _, f := range facts {
		lines.WriteString(f.name + ":\t" + cmp.Or(escape.Quote(f.value), "-") + "\n")
	}
	if _, err := io.WriteString(t.columns, lines.String()); err != nil {
		return err
	}
	return t.Flush()
}

// A Layout is the columns for one kind of row.
type Layout[T any] struct {
	heading []string
	cells   func(T) []string
}

// Printer returns the function that adds a row to t.
func (l Layout[T]) Printer(t *Table) func(T) error {
	return func(row T) error {
		t.rows++
		if t.json != nil {
			return t.json.Encode(row)
		}
		cells := l.cells(row)
		for i, cell := range cells {
			cells[i] = cmp.Or(escape.Quote(cell), "-")
		}
		lines := strings.Join(cells, "\t") + "\n"
		if t.rows == 1 {
			lines = strings.Join(l.heading, "\t") + "\n" + lines
		}
		if _, err := io.WriteString(t.columns, lines); err != nil || t.rows%alignedRows != 0 {
			return err
		}
		return t.Flush()
	}
}
