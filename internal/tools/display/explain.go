package display

import (
	"fmt"
	"io"
	"strings"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker/explain"
)

// Story prints what has become of a message: to a table for JSON as one row, and otherwise as paragraphs.
func (t *Table) Story(s explain.Story) error {
	t.rows++
	if t.json != nil {
		return t.json.Encode(s)
	}
	var text strings.Builder
	if t.rows > 1 {
		text.WriteString("\n")
	}
	heading := "Message"
	for _, part := range [][2]string{{" ", s.ID}, {" in topic ", s.Topic}, {" on ", s.Broker}, {", tag ", s.Tag}, {", keys ", s.Keys}} {
		if part[1] != "" {
			heading += part[0] + escape.Quote(part[1])
		}
	}
	writeFinding(&text, "", heading, s.Finding)
	for _, fate := range s.Groups {
		text.WriteString("\n")
		writeFinding(&text, "  ", "Group "+escape.Quote(fate.Group), fate.Finding)
	}
	if s.MoreGroups > 0 {
		fmt.Fprintf(&text, "\n  %d more groups are left out: name one with --group.\n", s.MoreGroups)
	}
	_, err := io.WriteString(t.columns, text.String())
	return err
}

func writeFinding(to *strings.Builder, indent, heading string, f explain.Finding) {
	fmt.Fprintf(to, "%s%s: %s\n", indent, heading, escape.Line(strings.ReplaceAll(string(f.State), "_", " ")))
	fmt.Fprintf(to, "%s  %s\n", indent, escape.Line(f.Text))
	if f.Advice != "" {
		fmt.Fprintf(to, "%s  To do: %s\n", indent, escape.Line(f.Advice))
	}
}
