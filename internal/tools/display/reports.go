package display

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/doctor"
	"github.com/uringmq/uringmq/internal/tools/dump"
	"github.com/uringmq/uringmq/internal/tools/migrate/rocketstore"
	"github.com/uringmq/uringmq/segment"
)

// Damage has a line for each damaged range.
func Damage(label string, damage []segment.Damage) string {
	var text strings.Builder
	for _, d := range damage {
		fmt.Fprintf(&text, "%s: %s\n", label, escape.Quote(fmt.Sprint(d)))
	}
	return text.String()
}

// Verified describes what a verification found.
func Verified(report store.Report) string {
	text := Damage("damaged", report.Damage) + Damage("damaged, can be rebuilt", report.DerivedDamage)
	if report.TornBytes > 0 {
		text += fmt.Sprintf("%d bytes at the log's end were never durable; the next start cuts them\n", report.TornBytes)
	}
	return text + fmt.Sprintf("%s sound messages in %s of log\n", humanize.Comma(report.Messages), humanize.IBytes(uint64(report.LogBytes)))
}

// Imported describes what an import brought over, and what it left out.
func Imported(r rocketstore.Report, dir string, took time.Duration) string {
	var text strings.Builder
	line := func(count int64, what string) { fmt.Fprintf(&text, "%13s %s\n", humanize.Comma(count), what) }
	fmt.Fprintf(&text, "imported %s into %s in %v\n", humanize.IBytes(uint64(r.Bytes)), dir, took.Round(100*time.Millisecond))
	line(r.Messages, "messages")
	line(r.Topics, "topics")
	line(r.Groups, "groups")
	line(r.Offsets, "consumer offsets")
	line(r.Delays, "pending delays and retries")
	line(r.Timers, "pending timers")
	line(r.Transactions, "undecided transactions")
	for _, note := range r.Notes {
		if note.Lost {
			note.What = "LOST: " + note.What
		}
		line(note.Count, note.What+": "+escape.Quote(note.Name))
	}
	return text.String()
}

// Findings lists the doctor's findings, each with its remedy.
func Findings(findings []doctor.Finding) string {
	var text strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&text, "%-5s %-23s %s\n", f.Verdict, f.Check, escape.Quote(f.Value))
		if f.Remedy != "" {
			fmt.Fprintf(&text, "%30s%s\n", "", f.Remedy)
		}
	}
	return text.String()
}

// WriteMessage writes the line of `uringmq tail` for a message.
func WriteMessage(w io.Writer, r record.Record) error {
	var text string
	if body, err := dump.Inflate(r, dump.DefaultInflateLimit); err != nil {
		text = fmt.Sprintf("(%v)", err)
	} else {
		text = escape.Quote(string(body))
	}
	_, err := fmt.Fprintf(w, "queue %d offset %d: %s\n", r.QueueID(), r.QueueOffset(), text)
	return err
}

// WriteStatus writes a replica set's leader, and a row for each node.
func WriteStatus(out io.Writer, status *replica.Status) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	text := "leader " + escape.Quote(status.Leader)
	if status.Term > 0 {
		text += fmt.Sprint(", term ", status.Term)
	}
	if status.Error != "" {
		text += "\nThe leader cannot be asked, so this is etcd's record: " + escape.Quote(status.Error)
	}
	text += "\n\nNODE\tROLE\tIN SYNC\tLAG\n"
	for _, n := range status.Nodes {
		lag := "not connected"
		if status.Error != "" {
			lag = "unknown"
		} else if n.LagBytes != nil {
			lag = humanize.IBytes(uint64(*n.LagBytes))
		}
		text += fmt.Sprintf("%s\t%s\t%s\t%s\n", escape.Quote(n.Address), map[bool]string{true: "leader", false: "follower"}[n.Leader], map[bool]string{true: "yes", false: "no"}[n.InSync], lag)
	}
	_, err := io.WriteString(table, text)
	return errors.Join(err, table.Flush())
}
