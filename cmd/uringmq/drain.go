package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker/drain"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

// drainFlags are those of one run of drain.
type drainFlags struct {
	admin.Drain
	grace, timeout     time.Duration
	status, undo, wait bool
}

func drainCommand() *cobra.Command {
	var f drainFlags
	cmd := &cobra.Command{
		Use:   "drain BROKER",
		Short: "Empty a broker before it is retired",
		Long: `Take a broker out of the write routes, have it refuse sends once producers have had time to notice, and list
what is left on it, with what to do about each. Retries, dead letters, commits and acknowledgements go on.
The exit status is 0 only when nothing is left, and the broker is safe to retire.

The drain is in the broker's log. It goes on without this command, and through a restart or a failover, until --undo.`,
		Example: `  uringmq drain broker-b --wait
  uringmq drain broker-b --status --json
  uringmq drain broker-b --undo`,
		Args:    namedArgs(1, checkBrokerName),
		PreRunE: f.check,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.wait, "wait", false, "wait until the broker is safe to retire")
	flags.DurationVar(&f.timeout, "timeout", 0, "stop waiting after this long (default no limit)")
	flags.BoolVar(&f.status, "status", false, "only list what is left, and start no drain")
	flags.BoolVar(&f.undo, "undo", false, "end the drain: the broker takes sends again")
	flags.DurationVar(&f.grace, "grace", drain.DefaultGrace, "how long the broker takes sends after it has left the routes")
	flags.BoolVar(&f.Force, "force", false, "drain it even if it is the only writable broker of a topic")
	flags.StringSliceVar(&f.AssumeRead, "assume-read", nil, "take these `topics` as read where the broker cannot know: by broadcast groups, or if they have no group")
	for _, other := range []string{"wait", "status", "grace", "force"} {
		markExclusive(cmd, "undo", other)
	}
	markExclusive(cmd, "status", "grace")
	markExclusive(cmd, "status", "force")
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		f.Broker = args[0]
		if f.undo {
			return f.undoDrain(cmd, run)
		}
		return f.drain(cmd, run)
	})
}

func (f *drainFlags) check(cmd *cobra.Command, _ []string) error {
	switch {
	case f.grace < 0 || f.grace > drain.MaxGrace:
		return fmt.Errorf("--grace is %v: it must be from 0 to %v", f.grace, drain.MaxGrace)
	case f.timeout < 0 || f.timeout > 0 && !f.wait:
		return errors.New("--timeout goes with --wait, and cannot be negative")
	case cmd.Flags().Changed("grace"):
		f.Grace = &f.grace
	}
	for _, topic := range f.AssumeRead {
		if err := record.CheckTopic(topic); err != nil {
			return fmt.Errorf("--assume-read: %w", err)
		}
	}
	return nil
}

func (f *drainFlags) undoDrain(cmd *cobra.Command, run *adminRun) error {
	report, err := run.UndoDrain(cmd.Context(), &f.Drain)
	if err != nil {
		return err
	}
	report.Left, report.Omitted = []admin.Leftover{}, 0
	text := fmt.Sprintf("broker %q is not being drained, and takes sends", f.Broker)
	if report.Permission&topics.PermWrite == 0 {
		text = fmt.Sprintf("broker %q is not being drained, but its --permission of %d refuses sends", f.Broker, report.Permission)
	}
	return errors.Join(run.PrintDrain(report), run.note(cmd, text))
}

func (f *drainFlags) drain(cmd *cobra.Command, run *adminRun) error {
	ask := run.StartDrain
	if f.status {
		ask = run.DrainStatus
	}
	report, err := ask(cmd.Context(), &f.Drain)
	if err != nil {
		return err
	}
	if f.wait {
		report, err = f.await(cmd, run, report)
	}
	switch err := errors.Join(err, run.PrintDrain(report)); {
	case err != nil:
		return err
	case report.Safe:
		return run.note(cmd, fmt.Sprintf("broker %q is drained, and safe to retire", f.Broker))
	case report.Omitted > 0:
		return fmt.Errorf("broker %q is not safe to retire yet; %d more rows are left out", f.Broker, report.Omitted)
	}
	return fmt.Errorf("broker %q is not safe to retire yet", f.Broker)
}

// await names each thing that it waits for once, since some need the operator.
func (f *drainFlags) await(cmd *cobra.Command, run *adminRun, first *admin.DrainReport) (*admin.DrainReport, error) {
	ctx := cmd.Context()
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	named := map[admin.Leftover]bool{}
	last, err := run.AwaitDrain(ctx, &f.Drain, first, func(report *admin.DrainReport) {
		for _, l := range report.Left {
			what := strings.TrimSpace(string(l.Kind) + " " + l.Topic + " " + l.Group)
			if l.Messages > 0 {
				what = fmt.Sprintf("%s (%d)", what, l.Messages)
			}
			l.Messages, l.Consumers = 0, 0
			if !named[l] {
				named[l] = true
				cmd.PrintErrln(escape.Line("left: " + what + ": " + l.Advice))
			}
		}
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("broker %q is not safe to retire after %v; its drain goes on", f.Broker, f.timeout)
	}
	return last, err
}
