package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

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
	parse := func(text string) (admin.Target, error) { return admin.ParseTarget(text, time.Now()) }
	cmd.Flags().Var(parsedFlag[admin.Target]{&reset.To, "where", parse, func(admin.Target) string { return "" }}, "to", "first, last, a time, or how long ago")
	cmd.Flags().BoolVar(&reset.DryRun, "dry-run", false, "show what would change, and change nothing")
	cmd.Flags().BoolVar(&reset.OnlyBack, "only-back", false, "skip no message: move no offset forwards")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		reset.Group, reset.Topic = args[0], args[1]
		moves, err := run.Reset(cmd.Context(), reset)
		if err := printAll(run, display.Moves, moves, err); err != nil || !reset.DryRun {
			return err
		}
		return run.note(cmd, "this was a dry run: nothing has changed")
	})
}
