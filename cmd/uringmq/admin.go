package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

// An adminRun is one run of a command that works on a live cluster and prints rows.
type adminRun struct {
	*admin.Cluster
	*display.Table
}

// adminCommand gives cmd the flags that all such commands have, and makes it run job.
func adminCommand(cmd *cobra.Command, job func(run *adminRun, args []string) error) *cobra.Command {
	var namesrv string
	var asJSON bool
	var source identity.Source
	cmd.Flags().StringVar(&namesrv, "namesrv", node.DefaultNamesrvListen, "the name server's address")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object on each line, instead of a table")
	addClientFlags(cmd.Flags(), &source)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := identity.Load(source)
		if err != nil {
			return err
		}
		cluster, err := admin.Open(cmd.Context(), id, namesrv, func(warning string) { cmd.PrintErrln("warning:", escape.Line(warning)) })
		if err != nil {
			return err
		}
		defer cluster.Close()
		run := adminRun{cluster, display.NewTable(cmd.OutOrStdout(), asJSON)}
		if err = job(&run, args); err != nil && cmd.Context().Err() != nil {
			err = errors.Join(errInterrupted, err)
		}
		if names, why := cluster.LeftOut(); why != nil {
			if err != nil {
				err = fmt.Errorf("without %s, %w", quoteBrokers(names), err)
			}
			err = errors.Join(why, err)
		}
		return errors.Join(err, run.Flush())
	}
	return cmd
}

// readCommand is adminCommand for a job that changes nothing. If a broker does not respond, it shows what the others know, and then fails.
func readCommand(cmd *cobra.Command, job func(run *adminRun, args []string) error) *cobra.Command {
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		run.AllowPartial()
		return job(run, args)
	})
}

func quoteBrokers(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return english.PluralWord(len(names), "broker", "") + " " + english.WordSeries(quoted, "and")
}

// printAll prints the rows that came with err, and returns that too.
func printAll[T any](run *adminRun, layout display.Layout[T], rows []T, err error) error {
	printRow := layout.Printer(run.Table)
	for _, row := range rows {
		if failure := printRow(row); failure != nil {
			return errors.Join(err, failure)
		}
	}
	return err
}

// note says something below the table, on standard error.
func (run *adminRun) note(cmd *cobra.Command, text string) error {
	if names, why := run.LeftOut(); why != nil {
		text = fmt.Sprintf("without %s, %s", quoteBrokers(names), text)
	}
	defer cmd.PrintErrln(text)
	return run.Flush()
}

// namedArgs accepts the first required of the arguments that checks describe, and any of the rest.
func namedArgs(required int, checks ...func(string) error) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < required || len(args) > len(checks) {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		for i, arg := range args {
			if err := checks[i](arg); err != nil {
				return err
			}
		}
		return nil
	}
}
