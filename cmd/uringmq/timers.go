package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func timersCommand() *cobra.Command {
	var search admin.TimerSearch
	cmd := &cobra.Command{
		Use:   "timers [TOPIC]",
		Short: "List the delayed messages that are not due yet",
		Long: `List the delayed messages that are not due yet, the earliest first, or those of one topic.
The retries that a group is waiting for are the timers of %RETRY%GROUP.`,
		Example: `  uringmq timers
  uringmq timers orders --from 2026-01-31T09:00:00Z --count 0 --json`,
		Args: namedArgs(0, record.CheckTopic),
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case search.Count < 0:
				return errors.New("--count cannot be negative")
			case !search.To.IsZero() && search.To.Before(search.From):
				return errors.New("--to is before --from")
			}
			return nil
		},
	}
	cmd.Flags().IntVarP(&search.Count, "count", "n", 100, "stop after this many; 0 lists them all")
	cmd.Flags().Var(timeFlag(&search.From), "from", "only those that are due at or after this time")
	cmd.Flags().Var(timeFlag(&search.To), "to", "only those that are due at or before this time")
	return readCommand(cmd, func(run *adminRun, args []string) error {
		if len(args) > 0 {
			search.Topic = args[0]
		}
		pending, err := run.Timers(cmd.Context(), search, display.Timers.Printer(run.Table))
		if err != nil {
			return err
		}
		summary := fmt.Sprintf("timers listed: %d of %d pending", run.Rows(), pending)
		if run.Rows() > 0 && run.Rows() == search.Count && pending > int64(search.Count) {
			summary += "; --count and --from reach more"
		}
		return run.note(cmd, summary)
	})
}
