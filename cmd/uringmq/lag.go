package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func lagCommand() *cobra.Command {
	var topic string
	cmd := &cobra.Command{
		Use:   "lag [GROUP]",
		Short: "Show how far the consumer groups are behind",
		Long: `Show how far each consumer group is behind in each of its topics or, given a group, in each queue.
LAG counts the stored messages past the committed offset, whether or not the group's filter wants them.
Under POP it counts those that are not acknowledged.
WAITING is the age of the oldest of them. HELD counts those that are past their retention age, and keep
the log from expiring. LOST counts those that retention has deleted since the group's last reset.`,
		Example: `  uringmq lag
  uringmq lag billing --topic orders --json`,
		Args: namedArgs(0, record.CheckGroup),
	}
	addTopicFlag(cmd, &topic)
	return readCommand(cmd, func(run *adminRun, args []string) error {
		if len(args) == 1 {
			lags, err := run.QueueLags(cmd.Context(), args[0], topic)
			if err == nil && len(lags) == 0 {
				return run.note(cmd, fmt.Sprintf("group %s has never committed", args[0]))
			}
			return printAll(run, display.QueueLags, lags, err)
		}
		if err := run.TopicLags(cmd.Context(), topic, display.TopicLags.Printer(run.Table)); err != nil || run.Rows() > 0 {
			return err
		}
		return run.note(cmd, "there are no groups")
	})
}

func addTopicFlag(cmd *cobra.Command, topic *string) {
	cmd.Flags().Var(nameFlag(topic, "name", func(name string) (string, error) { return name, record.CheckTopic(name) }), "topic", "only this topic")
}
