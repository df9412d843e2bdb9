package main

import (
	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func topicsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topics [TOPIC]",
		Short: "List the topics, or one topic's queues",
		Long: `List the topics, with the messages that each holds and the groups that consume it.
Given a topic, list its queues: FIRST is the oldest message's offset, and END is the one that the next will get.`,
		Example: `  uringmq topics
  uringmq topics orders --json`,
		Args: namedArgs(0, record.CheckTopic),
	}
	return listTopics(cmd)
}

// listTopics makes cmd list the topics or, if it takes an argument, that topic's queues.
func listTopics(cmd *cobra.Command) *cobra.Command {
	var all bool
	cmd.Flags().BoolVar(&all, "all", false, "also list retry, dead-letter and system topics")
	return readCommand(cmd, func(run *adminRun, args []string) error {
		if len(args) == 1 {
			queues, err := run.Queues(cmd.Context(), args[0])
			return printAll(run, display.Queues, queues, err)
		}
		if err := run.Topics(cmd.Context(), all, display.Topics.Printer(run.Table)); err != nil || run.Rows() > 0 {
			return err
		}
		return run.note(cmd, "there are no topics")
	})
}
