package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/tools/display"
	"github.com/uringmq/uringmq/internal/tools/dump"
)

func dumpCommand() *cobra.Command {
	var dir string
	var filter dump.Filter
	var count int
	maxBody := int64(dump.DefaultInflateLimit)
	cmd := &cobra.Command{
		Use:   "dump",
		Short: "Print a stopped store's messages as JSON lines",
		Long: `Print a stopped store's messages in the order they were stored, one JSON object on each line.
It reads the log itself, so it works whatever has happened to the queues and the index.
Compressed bodies are inflated. A body is in "body" if it is UTF-8, and otherwise in "body_base64".
Damage is named on standard error, and makes the exit status 1.`,
		Example: `  uringmq dump --topic orders --queue 2 --offset 1500 --count 10
  uringmq dump --key order-17 --from 2026-01-31T09:00:00Z --to 2026-01-31T10:00:00Z`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if count < 0 || filter.Offset < 0 || filter.Queue < dump.AnyQueue {
				return errors.New("--count, --offset and --queue cannot be negative")
			}
			damage, err := dump.Write(cmd.Context(), cmd.OutOrStdout(), dir, filter, count, maxBody)
			if len(damage) > 0 {
				cmd.PrintErr(display.Damage("stepped over", damage))
				err = errors.Join(err, errors.New("the log is damaged, so messages may be missing"))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addDirFlag(flags, &dir)
	flags.StringVar(&filter.Topic, "topic", "", "only this topic")
	flags.IntVar(&filter.Queue, "queue", dump.AnyQueue, "only this queue; -1 is all")
	flags.Int64Var(&filter.Offset, "offset", 0, "only from this queue offset on")
	flags.Var(timeFlag(&filter.From), "from", "only messages stored at or after this time")
	flags.Var(timeFlag(&filter.To), "to", "only messages stored at or before this time")
	flags.StringVar(&filter.Key, "key", "", "only messages with this key or unique key")
	flags.IntVarP(&count, "count", "n", 0, "stop after this many messages")
	flags.Var(sizeFlag(&maxBody), "max-body", "inflate a body only up to this size; a larger one is printed compressed")
	return cmd
}
