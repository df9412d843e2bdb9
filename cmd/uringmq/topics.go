package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

var topicLayout = layout[admin.Topic]{
	[]string{"TOPIC", "BROKERS", "QUEUES", "MESSAGES", "LAST WRITE", "GROUPS"},
	func(t admin.Topic) []string {
		return []string{t.Name, strings.Join(t.Brokers, ","), decimal(t.Queues), decimal(t.Messages), timeCell(t.LastWrite), strings.Join(t.Groups, ",")}
	},
}

var queueLayout = layout[admin.Queue]{
	[]string{"BROKER", "QUEUE", "FIRST", "END", "MESSAGES", "LAST WRITE"},
	func(q admin.Queue) []string {
		return []string{q.Broker, decimal(q.Queue), decimal(q.First), decimal(q.End), decimal(q.Messages), timeCell(q.LastWrite)}
	},
}

func topicsCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "topics [TOPIC]",
		Short: "List the topics, or one topic's queues",
		Long: `List the topics, with the messages that each holds and the groups that consume it.
Given a topic, list its queues: FIRST is the oldest message's offset, and END is the one that the next will get.`,
		Example: `  uringmq topics
  uringmq topics orders --json`,
		Args: namedArgs(0, record.CheckTopic),
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list retry, dead-letter and system topics")
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		if len(args) == 1 {
			queues, err := run.Queues(cmd.Context(), args[0])
			return queueLayout.printAll(run, queues, err)
		}
		if err := run.Topics(cmd.Context(), all, topicLayout.printer(run)); err != nil || run.rows > 0 {
			return err
		}
		return run.note(cmd, "there are no topics")
	})
}
