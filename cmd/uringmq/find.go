package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func findCommand() *cobra.Command {
	var search admin.Search
	cmd := &cobra.Command{
		Use:   "find KEY",
		Short: "Find messages by key, unique key or offset id",
		Long: `Find the messages that have a key, a unique key (a client's msgId) or an offset id (what 'uringmq send' prints).
Without --topic it asks about every topic, so it finds a message's retries and dead letters too.
A delayed message that is not due yet has the offset "pending", and --json has its due time.
The table has the start of each body; --json has all of it, and the properties. Finding nothing makes the exit status 1.`,
		Example: `  uringmq find order-17
  uringmq find order-17 --topic orders --from 2026-01-31T09:00:00Z
  uringmq find 7F00000100002A9F0000000000001040 --json`,
		Args: namedArgs(1, func(key string) error { return record.CheckLabels("", []string{key}) }),
	}
	addTopicFlag(cmd, &search.Topic)
	cmd.Flags().Var(timeFlag(&search.From), "from", "only messages stored at or after this time")
	cmd.Flags().Var(timeFlag(&search.To), "to", "only messages stored at or before this time")
	return readCommand(cmd, func(run *adminRun, args []string) error {
		if !search.To.IsZero() && search.To.Before(search.From) {
			return errors.New("--to is before --from")
		}
		search.Key = args[0]
		if err := run.Find(cmd.Context(), search, display.Found.Printer(run.Table)); err != nil || run.Rows() > 0 {
			return err
		}
		return fmt.Errorf("found no message with the key or id %q", search.Key)
	})
}
