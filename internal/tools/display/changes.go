package display

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

// Outcomes has a row for each server that a change was for.
var Outcomes = Layout[admin.Outcome]{
	[]string{"SERVER", "RESULT", "CHANGES"},
	func(o admin.Outcome) []string {
		return []string{cmp.Or(o.Broker, "namesrv "+o.Namesrv), string(o.Result), strings.Join(o.Changes, ", ")}
	},
}

// Plan prints a deletion's plan if the table is JSON. People read Losses.
func Plan(t *Table, d *admin.Deletion) error {
	if !t.IsJSON() {
		return nil
	}
	return t.json.Encode(d)
}

// Losses says what a deletion would lose.
func Losses(d *admin.Deletion) string {
	text := "Deleting topic " + d.Topic
	if d.Group != "" {
		text = "Deleting group " + d.Group
	}
	text += " from " + escape.Line(cmp.Or(strings.Join(d.Brokers, ", "), "the name servers"))
	if len(d.Losses) == 0 {
		return text + " would lose no messages and no offsets.\n"
	}
	text += " would lose:\n"
	for _, loss := range d.Losses {
		text += "  " + escape.Line(spellLoss(loss)) + "\n"
	}
	return text
}

func spellLoss(l admin.Loss) string {
	switch l.Kind {
	case admin.LostMessages:
		return admin.Count(l.Count, "stored message")
	case admin.LostUnread:
		return fmt.Sprintf("among them %s that group %s has yet to consume", admin.Count(l.Count, "message"), l.Group)
	case admin.LostTimers:
		return admin.Count(l.Count, "pending timer")
	case admin.LostTransactions:
		return admin.Count(l.Count, "undecided transaction")
	case admin.LostOffsets:
		return fmt.Sprintf("the offsets of group %s in topic %s, where its lag is %d", l.Group, l.Topic, l.Count)
	case admin.LostRetries:
		return fmt.Sprintf("%s that group %s is to retry", admin.Count(l.Count, "message"), l.Group)
	case admin.LostDeadLetters:
		return admin.Count(l.Count, "dead letter")
	}
	if l.Group != "" {
		return "any pending retries and dead letters that could not be counted"
	}
	return "any pending timers and undecided transactions, which Apache's brokers do not count"
}
