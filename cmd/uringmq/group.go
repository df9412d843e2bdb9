package main

import (
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func groupCommand() *cobra.Command {
	return withVerbs(&cobra.Command{
		Use:   "group",
		Short: "List, create, describe, alter and delete consumer groups",
		Example: `  uringmq group create billing --topic orders --start first
  uringmq group describe billing`,
	}, groupListCommand(), groupCreateCommand(), groupDescribeCommand(), groupAlterCommand(), groupDeleteCommand())
}

func groupListCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the consumer groups, with their members, lag and dead letters",
		Example: "  uringmq group list --json",
		Args:    namedArgs(0),
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list the system's groups")
	return readCommand(cmd, func(run *adminRun, _ []string) error {
		if err := run.Groups(cmd.Context(), all, display.Groups.Printer(run.Table)); err != nil || run.Rows() > 0 {
			return err
		}
		return run.note(cmd, "there are no groups")
	})
}

func addGroupSettings(flags *pflag.FlagSet, s *admin.GroupSettings) {
	flags.Var(numberSetting(&s.Retries, 0, math.MaxInt32-1), "retries", "how often a message is retried before it is a dead letter, unless its consumer has a limit of its own")
	addOrderedFlag(flags, &s.Ordered, "under POP, give out a queue's messages in order (FIFO)")
	flags.Var(offer(settingFlag(&s.Consume, "switch", func(text string) (bool, error) {
		word, err := choice.Parse("switch", text, "on", "off")
		return word == "on", err
	}), "on", "off"), "consume", "on, or off to give its consumers nothing")
	flags.Var(choiceSetting(&s.Mode, "mode", admin.Pull, admin.Pop), "mode", "pull or pop, in each --topic, for the consumers that ask the broker")
	flags.Var(namesFlag(&s.Topics, record.CheckTopic), "topic", "the topics that other flags are for, with commas between them")
}

func groupCreateCommand() *cobra.Command {
	var settings admin.GroupSettings
	cmd := &cobra.Command{
		Use:   "create GROUP",
		Short: "Make a consumer group on every broker that lacks it",
		Long: `Make a consumer group on every broker that lacks it. By default it has 16 retries, is not ordered, and may consume.
If some brokers have it, the others get the same settings. If those differ from the ones given, nothing changes.
--start takes what reset --to does, and never moves an offset that the group has.`,
		Example: `  uringmq group create billing --retries 5
  uringmq group create audit --topic orders,refunds --start last`,
		Args: namedArgs(1, record.CheckGroup),
		PreRunE: func(*cobra.Command, []string) error {
			if (settings.Topics != nil) != (settings.Mode != nil || settings.Start != nil) {
				return errors.New("--start and --mode need --topic, and --topic needs one of them")
			}
			return nil
		},
	}
	addGroupSettings(cmd.Flags(), &settings)
	parse := func(text string) (admin.Target, error) { return admin.ParseTarget(text, time.Now()) }
	cmd.Flags().Var(offer(settingFlag(&settings.Start, "where", parse), "first", "last"), "start", "where it starts in each --topic: first, last, a time, or how long ago")
	return changeCommand(cmd, func(run *adminRun, group string, scope admin.Scope) ([]admin.Outcome, error) {
		return run.CreateGroup(cmd.Context(), group, settings, scope)
	})
}

func groupDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "describe GROUP",
		Short:   "Show a group's settings, members, subscriptions, lag, retries and dead letters",
		Example: "  uringmq group describe billing --json",
		Args:    namedArgs(1, record.CheckGroup),
	}
	return readCommand(cmd, func(run *adminRun, args []string) error {
		description, err := run.DescribeGroup(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return display.Group(run.Table, description)
	})
}

func groupAlterCommand() *cobra.Command {
	var settings admin.GroupSettings
	cmd := &cobra.Command{
		Use:   "alter GROUP",
		Short: "Change a group's retries, order or mode, or pause it",
		Long:  "Change the settings that are given, and no others, on every broker. To move the group's offsets, see reset.",
		Example: `  uringmq group alter billing --consume off
  uringmq group alter billing --topic orders --mode pop`,
		Args: namedArgs(1, record.CheckGroup),
		PreRunE: func(*cobra.Command, []string) error {
			switch s := settings; {
			case (s.Topics != nil) != (s.Mode != nil):
				return errors.New("--mode and --topic need each other")
			case s.Retries == nil && s.Ordered == nil && s.Consume == nil && s.Mode == nil:
				return errors.New("give what to change: --retries, --ordered, --consume or --mode")
			}
			return nil
		},
	}
	addGroupSettings(cmd.Flags(), &settings)
	return changeCommand(cmd, func(run *adminRun, group string, scope admin.Scope) ([]admin.Outcome, error) {
		return run.AlterGroup(cmd.Context(), group, settings, scope)
	})
}

func groupDeleteCommand() *cobra.Command {
	return deleteCommand(&cobra.Command{
		Use:   "delete GROUP",
		Short: "Delete a consumer group with its offsets, retries and dead letters",
		Long: `Say what would be lost with a consumer group, ask, and delete it with its offsets and its retry and dead-letter topics.
The messages of the topics that it consumed stay. A group that has members cannot be deleted.`,
		Example: `  uringmq group delete billing
  uringmq group delete scratch --yes`,
		Args: namedArgs(1, record.CheckGroup),
	}, (*admin.Cluster).PlanGroupDeletion)
}
