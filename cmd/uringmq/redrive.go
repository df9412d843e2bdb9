package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func redriveCommand() *cobra.Command {
	var send, transactions bool
	var resumption admin.Resumption
	var count uint
	var key string
	cmd := &cobra.Command{
		Use:   "redrive {GROUP | --transactions}",
		Short: "List dead letters, or transactions that were given up, and send them back",
		Long: `List a consumer group's dead letters that have not been sent back. With --send, send them back.
They go through the group's retry topic, so no other group sees them again. Each keeps its topic, keys and
unique key, and starts with no retries counted. The offsets of the group uringmq-redrive remember how far this
has got, so it can be interrupted and run again. With --key, only the letters with that key are listed or sent,
and a later run passes over them.

With --transactions, do the same for the transactions whose checks have run out. Sent back, each is undecided
again and its producer is asked anew, unless --commit delivers it.`,
		Example: `  uringmq redrive billing
  uringmq redrive billing --send --count 1
  uringmq redrive billing --send --key order-17
  uringmq redrive billing --send
  uringmq redrive --transactions --send`,
		Args: namedArgs(0, record.CheckGroup),
	}
	cmd.Flags().BoolVar(&send, "send", false, "send them back")
	cmd.Flags().UintVarP(&count, "count", "n", 0, "stop after this many")
	cmd.Flags().StringVar(&key, "key", "", "only the dead letters with this key, unique key or offset id")
	cmd.Flags().BoolVar(&transactions, "transactions", false, "work on the transactions that were given up, and not on a group's dead letters")
	cmd.Flags().BoolVar(&resumption.Commit, "commit", false, "commit the transactions without asking their producers")
	cmd.Flags().StringVar(&resumption.Topic, "topic", "", "the topic for transactions whose own is unknown or deleted")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case transactions == (len(args) > 0):
			return fmt.Errorf("usage: %s", cmd.UseLine())
		case count == 0 && cmd.Flags().Changed("count"):
			return errors.New("--count must be at least 1")
		case resumption != admin.Resumption{} && (!transactions || !send):
			return errors.New("--commit and --topic need --transactions and --send")
		case !cmd.Flags().Changed("key"):
			return nil
		case transactions:
			return errors.New("--key is for a group's dead letters")
		case key == "": // An empty variable in a script must not send them all.
			return errors.New("--key is empty")
		}
		return record.CheckLabels("", []string{key})
	}
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		if !send {
			run.AllowPartial()
		}
		rows, what, none := display.GivenUp, "transactions", "no transaction that was given up is left to send back"
		if !transactions {
			rows, what, none = display.DeadLetters, "dead letters", fmt.Sprintf("group %s has no dead letters to send back", args[0])
		}
		printRow := rows.Printer(run.Table)
		use := func(m admin.Message) error {
			if err := printRow(m); err != nil || uint(run.Rows()) != count {
				return err
			}
			return errEnough
		}
		var err error
		switch {
		case transactions && send:
			err = run.Resume(cmd.Context(), resumption, use)
		case transactions:
			err = run.GivenUp(cmd.Context(), use)
		case key != "" && send:
			err = run.RedriveKey(cmd.Context(), args[0], key, use)
		case key != "":
			err = run.DeadLettersWithKey(cmd.Context(), args[0], key, use)
		case send:
			err = run.Redrive(cmd.Context(), args[0], use)
		default:
			err = run.DeadLetters(cmd.Context(), args[0], use)
		}
		if errors.Is(err, errEnough) {
			err = nil
		}
		switch {
		case run.Rows() > 0 && send:
			return errors.Join(err, run.note(cmd, fmt.Sprintf("%s sent back: %d", what, run.Rows())))
		case run.Rows() > 0:
			return errors.Join(err, run.note(cmd, fmt.Sprintf("%s listed: %d; add --send to send them back", what, run.Rows())))
		case err != nil:
			return err
		case key != "":
			return fmt.Errorf("no dead letter of group %s with the key or id %q is left to send back", args[0], key)
		}
		return run.note(cmd, none)
	})
}
