package display

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

type settingRow struct {
	node *admin.NodeSettings
	wire.Setting
}

var settingRows = Layout[settingRow]{
	[]string{"BROKER", "ID", "SETTING", "VALUE", "SET BY", "NOTE"},
	func(r settingRow) []string {
		var notes []string
		if r.Hides != "" {
			notes = append(notes, "wins over "+r.Hides)
		} else if r.Reloadable {
			notes = append(notes, "reloadable")
		}
		if r.AfterRestart != nil {
			notes = append(notes, "after a restart: "+cmp.Or(*r.AfterRestart, "none"))
		}
		return []string{r.node.Broker, decimal(r.node.ID), r.Name, r.Value, cmp.Or(r.SetBy, "default"), strings.Join(notes, "; ")}
	},
}

// PrintSettings prints a row for each of a node's settings, or the node as one JSON object.
func (t *Table) PrintSettings(node admin.NodeSettings) error {
	if t.json != nil {
		return t.json.Encode(node)
	}
	printRow := settingRows.Printer(t)
	for _, s := range node.Settings.Settings {
		if err := printRow(settingRow{&node, s}); err != nil {
			return err
		}
	}
	return nil
}

// LastReload says what came of a node's last SIGHUP. It is empty if there has been none.
func LastReload(node admin.NodeSettings) string {
	last := node.LastReload
	switch {
	case last == nil:
		return ""
	case last.Error != "":
		return fmt.Sprintf("%s, id %d: the reload at %s has failed, and changed nothing: %s", node.Broker, node.ID, timeCell(last.Time), last.Error)
	}
	return fmt.Sprintf("%s, id %d: reloaded at %s", node.Broker, node.ID, timeCell(last.Time))
}
