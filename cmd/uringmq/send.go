package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/lines"
)

func sendCommand() *cobra.Command {
	var namesrv, tag string
	var keys []string
	var queue int
	var delay time.Duration
	var source identity.Source
	cmd := &cobra.Command{
		Use:   "send TOPIC [MESSAGE...]",
		Short: "Send messages to a topic",
		Long: `Send each argument as a message or, without any, each line of standard input that is not empty.
The topic is made if it does not exist. All the messages go to one queue, so they keep their order.`,
		Example: `  uringmq send orders 'hello, world'
  uringmq send orders --tag paid --key order-17 < orders.jsonl`,
		Args: func(_ *cobra.Command, args []string) error { return needsTopic(args) },
		RunE: func(cmd *cobra.Command, args []string) error {
			if queue < 0 {
				return errors.New("--queue cannot be negative")
			}
			if delay < 0 {
				return errors.New("--delay cannot be negative")
			}
			if err := record.CheckLabels(tag, keys); err != nil {
				return err
			}
			properties := record.AppendLabels(nil, tag, keys)
			if delay > 0 {
				properties = record.AppendProperty(properties, record.PropertyDelayMillis, fmt.Sprint(max(delay.Milliseconds(), 1)))
			}
			id, err := identity.Load(source)
			if err != nil {
				return err
			}
			conn, err := client.DialWriter(cmd.Context(), id, namesrv, args[0])
			if err != nil {
				return err
			}
			defer conn.Close()
			send := func(body []byte) error {
				sent, err := conn.Send(cmd.Context(), client.Queue{Topic: args[0], ID: queue}, properties, body)
				if err != nil {
					return err
				}
				place := fmt.Sprint("offset ", sent.Offset)
				if delay > 0 {
					place = fmt.Sprint("due in ", delay)
				}
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "sent to %s queue %d %s id %s\n", args[0], sent.QueueID, place, escape.Quote(sent.ID))
				return err
			}
			if len(args) == 1 {
				return untilDone(cmd.Context(), func() error { return lines.Each(cmd.InOrStdin(), send) })
			}
			for _, message := range args[1:] {
				if err := send([]byte(message)); err != nil {
					return err
				}
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&delay, "delay", 0, "deliver them only after this time")
	flags.StringVar(&namesrv, "namesrv", node.DefaultNamesrvListen, "the name server's address")
	flags.StringVar(&tag, "tag", "", "the messages' tag")
	flags.StringArrayVar(&keys, "key", nil, "a key to find the messages by; may be repeated")
	flags.IntVar(&queue, "queue", 0, "the queue to send to")
	addClientFlags(flags, &source)
	return cmd
}

// untilDone lets Ctrl-C end a job that is blocked on standard input.
func untilDone(ctx context.Context, job func() error) error {
	result := make(chan error, 1)
	go func() { result <- job() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return errInterrupted
	}
}
