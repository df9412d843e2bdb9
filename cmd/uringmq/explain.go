package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/broker/explain"
	"github.com/uringmq/uringmq/internal/storage/record"
)

func explainCommand() *cobra.Command {
	var group string
	cmd := &cobra.Command{
		Use:   "explain TOPIC KEY",
		Short: "Say why a message was not consumed, and what to do about it",
		Long: `Tell what has become of the messages with a key, a unique key (a client's msgId) or an offset id, for each group of the topic:
not yet due, undecided, rolled back, filtered out, waiting, without a member, in flight, retried, dead-lettered, consumed or expired.
It changes nothing. A broker that does not answer gets an entry of its own, after what the others know.
Finding no message makes the exit status 1.`,
		Example: `  uringmq explain orders order-17
  uringmq explain orders 7F00000100002A9F0000000000001040 --group billing --json`,
		Args: namedArgs(2, record.CheckTopic, func(key string) error { return record.CheckLabels("", []string{key}) }),
	}
	cmd.Flags().Var(nameFlag(&group, "name", func(name string) (string, error) { return name, record.CheckGroup(name) }), "group", "only this group, even if it has never read the topic")
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		topic, key := args[0], args[1]
		stories, err := run.Explain(cmd.Context(), topic, key, group)
		if err != nil {
			return err
		}
		found, silent := false, []string(nil)
		for _, story := range stories {
			if err := run.Story(story); err != nil {
				return err
			}
			found = found || story.ID != "" || story.UniqueKey != ""
			if story.State == explain.Unanswered {
				silent = append(silent, story.Broker)
			}
		}
		if !found && silent != nil {
			return fmt.Errorf("the message may be on %s, which did not answer; the other brokers of topic %s do not have it", quoteBrokers(silent), topic)
		}
		if !found {
			return fmt.Errorf("topic %s has no message with the key or id %q: check that its send succeeded and that the name server lists every broker, or search all topics with `uringmq find`", topic, key)
		}
		return nil
	})
}
