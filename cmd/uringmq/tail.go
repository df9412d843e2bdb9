package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/display"
)

var errEnough = errors.New("printed as many messages as were asked for")

func tailCommand() *cobra.Command {
	follow := client.Follow{}
	var all bool
	var count int
	var source identity.Source
	cmd := &cobra.Command{
		Use:   "tail TOPIC",
		Short: "Print a topic's last messages, and new ones as they arrive",
		Long: `Print the last messages of each of a topic's queues, and new ones as they arrive, until Ctrl-C.
Each line has the queue, the offset and the body, which is quoted unless it is plain text.
It belongs to no consumer group and moves no offset.`,
		Example: `  uringmq tail orders
  uringmq tail orders --from-start --tag 'paid || refunded' --count 100`,
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), func(_ *cobra.Command, args []string) error { return needsTopic(args) }),
		RunE: func(cmd *cobra.Command, args []string) error {
			if count < 0 || follow.Last < 0 {
				return errors.New("--count and --last cannot be negative")
			}
			follow.Topic = args[0]
			if all {
				follow.Last = client.FromStart
			}
			follow.Waiting = func() { cmd.PrintErrf("topic %s does not exist yet; waiting for it\n", follow.Topic) }
			id, err := identity.Load(source)
			if err != nil {
				return err
			}
			follow.Identity = id
			printed := 0
			err = follow.Run(cmd.Context(), func(r record.Record) error {
				if err := display.WriteMessage(cmd.OutOrStdout(), r); err != nil {
					return err
				}
				printed++
				if printed == count {
					return errEnough
				}
				return nil
			})
			if errors.Is(err, errEnough) || cmd.Context().Err() != nil {
				return nil
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&follow.Namesrv, "namesrv", node.DefaultNamesrvListen, "the name server's address")
	flags.StringVar(&follow.Tags, "tag", "*", "print only messages with this tag, or with one of 'a || b'")
	flags.Int64Var(&follow.Last, "last", 10, "start this many messages before each queue's end")
	flags.BoolVar(&all, "from-start", false, "start at each queue's oldest message")
	flags.IntVarP(&count, "count", "n", 0, "exit after this many messages")
	addClientFlags(flags, &source)
	markExclusive(cmd, "last", "from-start")
	return cmd
}
