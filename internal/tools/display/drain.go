package display

import (
	"github.com/uringmq/uringmq/internal/tools/admin"
)

var leftovers = Layout[admin.Leftover]{
	[]string{"LEFT", "TOPIC", "GROUP", "MESSAGES", "WHAT TO DO"},
	func(l admin.Leftover) []string {
		var count string
		if l.Messages > 0 {
			count = decimal(l.Messages)
		}
		return []string{string(l.Kind), l.Topic, l.Group, count, l.Advice}
	},
}

// PrintDrain prints a row for each thing that is left on a broker, or the report as one JSON object.
func (t *Table) PrintDrain(report *admin.DrainReport) error {
	if t.json != nil {
		return t.json.Encode(report)
	}
	printRow := leftovers.Printer(t)
	for _, l := range report.Left {
		if err := printRow(l); err != nil {
			return err
		}
	}
	return nil
}
