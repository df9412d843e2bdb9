package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func topicCommand() *cobra.Command {
	return withVerbs(&cobra.Command{
		Use:   "topic",
		Short: "List, create, describe, alter and delete topics",
		Example: `  uringmq topic create orders --queues 8
  uringmq topic describe orders`,
	}, topicListCommand(), topicCreateCommand(), topicDescribeCommand(), topicAlterCommand(), topicDeleteCommand())
}

func topicListCommand() *cobra.Command {
	return listTopics(&cobra.Command{
		Use:     "list",
		Short:   "List the topics, with their messages and their groups",
		Example: "  uringmq topic list --all",
		Args:    namedArgs(0),
	})
}

func addTopicSettings(flags *pflag.FlagSet, s *admin.TopicSettings) {
	flags.Var(numberSetting(&s.Queues, 1, store.MaxTopicQueues), "queues", "how many queues it has on each broker")
	flags.Var(choiceSetting(&s.Permission, "permission", admin.Permissions...), "permission", "what clients may do: read-write, read, write or none")
	flags.Var(choiceSetting(&s.MessageType, "type", admin.MessageTypes...), "type", "the messages that gRPC clients may send: normal, fifo, delay, transaction or mixed")
	addOrderedFlag(flags, &s.Ordered, "mark it as a topic whose producers choose each message's queue")
}

func topicCreateCommand() *cobra.Command {
	var settings admin.TopicSettings
	cmd := &cobra.Command{
		Use:   "create TOPIC",
		Short: "Make a topic on every broker that lacks it",
		Long: fmt.Sprintf(`Make a topic on every broker that lacks it. By default it has %d queues on each, and is readable and writable.
If some brokers have it, the others get the same settings. If those differ from the ones given, nothing changes.`, admin.DefaultQueues),
		Example: `  uringmq topic create orders --queues 8
  uringmq topic create payments --type fifo --broker broker-a,broker-b`,
		Args: namedArgs(1, record.CheckTopic),
	}
	addTopicSettings(cmd.Flags(), &settings)
	return changeCommand(cmd, func(run *adminRun, topic string, scope admin.Scope) ([]admin.Outcome, error) {
		return run.CreateTopic(cmd.Context(), topic, settings, scope)
	})
}

func topicDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "describe TOPIC",
		Short:   "Show a topic's settings, queues, groups, pending timers and undecided transactions",
		Example: "  uringmq topic describe orders --json",
		Args:    namedArgs(1, record.CheckTopic),
	}
	return readCommand(cmd, func(run *adminRun, args []string) error {
		description, err := run.DescribeTopic(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return display.Topic(run.Table, description)
	})
}

func topicAlterCommand() *cobra.Command {
	var settings admin.TopicSettings
	var force bool
	cmd := &cobra.Command{
		Use:   "alter TOPIC",
		Short: "Change a topic's queues, permission, message type or order",
		Long: `Change the settings that are given, and no others, on every broker that has the topic.
Queues that a lower --queues takes away are closed to producers, but stay readable while they hold messages that a group
has yet to consume, or while timers or transactions are pending. Run the command again later to finish.`,
		Example: `  uringmq topic alter orders --queues 16
  uringmq topic alter orders --permission read`,
		Args: namedArgs(1, record.CheckTopic),
		PreRunE: func(*cobra.Command, []string) error {
			if settings == (admin.TopicSettings{}) {
				return errors.New("give what to change: --queues, --permission, --type or --ordered")
			}
			return nil
		},
	}
	addTopicSettings(cmd.Flags(), &settings)
	cmd.Flags().BoolVar(&force, "force", false, "take queues away even if that strands their messages")
	return changeCommand(cmd, func(run *adminRun, topic string, scope admin.Scope) ([]admin.Outcome, error) {
		return run.AlterTopic(cmd.Context(), topic, settings, scope, force)
	})
}

func topicDeleteCommand() *cobra.Command {
	return deleteCommand(&cobra.Command{
		Use:   "delete TOPIC",
		Short: "Delete a topic with its messages",
		Long: `Say what would be lost with a topic, ask, and delete it from the brokers and from every name server of --namesrv.
Stop its producers first, or a broker that makes topics on first use will make it again.`,
		Example: `  uringmq topic delete odrers
  uringmq topic delete scratch --yes`,
		Args: namedArgs(1, record.CheckTopic),
	}, (*admin.Cluster).PlanTopicDeletion)
}
