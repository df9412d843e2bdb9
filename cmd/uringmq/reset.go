package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

var moveLayout = layout[admin.Move]{
	[]string{"BROKER", "QUEUE", "OLD", "NEW", "LAG"},
	func(m admin.Move) []string {
		var old string
		if m.Old != nil {
			old = decimal(*m.Old)
		}
		return []string{m.Broker, decimal(m.Queue), old, decimal(m.New), decimal(m.Lag)}
	},
}

func resetCommand() *cobra.Command {
	var reset admin.Reset
	cmd := &cobra.Command{
		Use:   "reset GROUP TOPIC --to WHERE",
		Short: "Move a consumer group to a topic's start, its end or a time",
		Long: `Move a consumer group's offsets in every queue of a topic, and show the old ones and the new.
Its consumers may be running: each starts again from the new offset.

WHERE is one of:
  first                  the oldest stored message
  last                   the end, skipping all that is stored
  2026-01-31T09:00:00Z   the first message stored at or after that time (or Unix milliseconds)
  90m, 2h30m, 3d         the same, for that long ago`,
		Example: `  uringmq reset billing orders --to 2h --dry-run
  uringmq reset billing orders --to last`,
		Args: namedArgs(2, record.CheckGroup, record.CheckTopic),
	}
	parse := func(text string) (admin.Target, error) { return parseTarget(text, time.Now()) }
	cmd.Flags().Var(parsedFlag[admin.Target]{&reset.To, "where", parse, func(admin.Target) string { return "" }}, "to", "first, last, a time, or how long ago")
	cmd.Flags().BoolVar(&reset.DryRun, "dry-run", false, "show what would change, and change nothing")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		reset.Group, reset.Topic = args[0], args[1]
		moves, err := run.Reset(cmd.Context(), reset)
		if err := moveLayout.printAll(run, moves, err); err != nil || !reset.DryRun {
			return err
		}
		return run.note(cmd, "this was a dry run: nothing has changed")
	})
}

func parseTarget(text string, now time.Time) (admin.Target, error) {
	switch text = strings.ToLower(strings.TrimSpace(text)); text {
	case "first":
		return admin.First, nil
	case "last":
		return admin.Last, nil
	}
	var at time.Time
	span := strings.TrimSpace(strings.TrimSuffix(text, "ago"))
	if days, err := strconv.ParseUint(strings.TrimSuffix(span, "d"), 10, 16); err == nil && strings.HasSuffix(span, "d") && days > 0 {
		at = now.UTC().AddDate(0, 0, -int(days))
	} else if ago, err := time.ParseDuration(span); err == nil && ago > 0 { // "0" is more likely meant as an offset
		at = now.Add(-ago)
	} else if timeFlag(&at).Set(text) != nil {
		return 0, errors.New("give first, last, a time with its zone like 2026-01-31T09:00:00Z, or how long ago, like 90m or 3d")
	}
	if at.After(now) {
		return 0, errors.New("that time is in the future; to skip all that is stored, give last")
	}
	return admin.At(at), nil
}
