package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func transactionsCommand() *cobra.Command {
	var selection admin.Selection
	var commit, rollback bool
	var age time.Duration
	cmd := &cobra.Command{
		Use:   "transactions [GROUP]",
		Short: "List undecided transactions, and commit them or roll them back",
		Long: `List the undecided transactions, or those of one producer group. A transaction stays undecided for as long
as no producer of its group can be asked. With --commit or --rollback, decide in the producer's place.
For those whose checks have run out, see redrive --transactions.`,
		Example: `  uringmq transactions
  uringmq transactions checkout --id 7F00000100002A9F00000000000010E5 --commit
  uringmq transactions checkout --older-than 24h --rollback`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringVar(&selection.ID, "id", "", "only the one with this offset id or unique key")
	addTopicFlag(cmd, &selection.Topic)
	cmd.Flags().DurationVar(&age, "older-than", 0, "only those that were sent at least this long ago")
	cmd.Flags().BoolVar(&commit, "commit", false, "deliver them")
	cmd.Flags().BoolVar(&rollback, "rollback", false, "discard them")
	markExclusive(cmd, "commit", "rollback")
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		if len(args) > 0 {
			selection.Group = args[0]
		}
		if age < 0 {
			return errors.New("--older-than must not be negative")
		} else if age > 0 {
			selection.SentBefore = time.Now().Add(-age)
		}
		outcome, summary := 0, "undecided transactions: %d"
		if commit {
			outcome, summary = record.FlagCommitted, "transactions committed: %d"
		} else if rollback {
			outcome, summary = record.FlagRolledBack, "transactions rolled back: %d"
		}
		if outcome == 0 {
			run.AllowPartial()
		}
		if outcome != 0 && selection.ID == "" && (selection.Group == "" || age == 0) {
			return errors.New("a verdict needs --id, or a group and --older-than: the newest transactions are still at work")
		}
		err := run.Undecided(cmd.Context(), selection, outcome, display.Undecided.Printer(run.Table))
		if err == nil && run.Rows() == 0 && selection.ID != "" {
			return fmt.Errorf("no undecided transaction matches the id %q", selection.ID)
		}
		if err != nil && run.Rows() == 0 {
			return err
		}
		return errors.Join(err, run.note(cmd, fmt.Sprintf(summary, run.Rows())))
	})
}
