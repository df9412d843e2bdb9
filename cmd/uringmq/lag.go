package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

var topicLagLayout = layout[admin.TopicLag]{
	[]string{"GROUP", "TOPIC", "CONSUMERS", "LAG", "WAITING", "HELD", "LOST", "NOTE"},
	func(l admin.TopicLag) []string {
		return append([]string{l.Group, l.Topic, decimal(l.Consumers)}, backlogCells(l.Backlog)...)
	},
}

var queueLagLayout = layout[admin.QueueLag]{
	[]string{"TOPIC", "BROKER", "QUEUE", "COMMITTED", "END", "LAG", "WAITING", "HELD", "LOST", "NOTE"},
	func(l admin.QueueLag) []string {
		return append([]string{l.Topic, l.Broker, decimal(l.Queue), decimal(l.Committed), decimal(l.End)}, backlogCells(l.Backlog)...)
	},
}

func backlogCells(b admin.Backlog) []string {
	note := ""
	if b.Conflict {
		note = "its members subscribe differently"
	}
	return []string{decimal(b.Lag), ageCell(b.Oldest), decimal(b.Held), decimal(b.Lost), note}
}

func lagCommand() *cobra.Command {
	var topic string
	cmd := &cobra.Command{
		Use:   "lag [GROUP]",
		Short: "Show how far the consumer groups are behind",
		Long: `Show how far each consumer group is behind in each of its topics or, given a group, in each queue.
LAG counts the stored messages past the committed offset, whether or not the group's filter wants them.
WAITING is the age of the oldest of them. HELD counts those that are past their retention age, and keep
the log from expiring. LOST counts those that retention has deleted since the group's last reset.`,
		Example: `  uringmq lag
  uringmq lag billing --topic orders --json`,
		Args: namedArgs(0, record.CheckGroup),
	}
	addTopicFlag(cmd, &topic)
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		if len(args) == 1 {
			lags, err := run.QueueLags(cmd.Context(), args[0], topic)
			return queueLagLayout.printAll(run, lags, err)
		}
		if err := run.TopicLags(cmd.Context(), topic, topicLagLayout.printer(run)); err != nil || run.rows > 0 {
			return err
		}
		return run.note(cmd, "no group has committed an offset")
	})
}

func addTopicFlag(cmd *cobra.Command, topic *string) {
	cmd.Flags().Var(nameFlag(topic, "name", func(name string) (string, error) { return name, record.CheckTopic(name) }), "topic", "only this topic")
}

func ageCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return max(time.Since(t), 0).Truncate(time.Second).String()
}
