package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

// alignedRows is how many rows a table holds back to line up their columns.
const alignedRows = 1000

// An adminRun is one run of a command that works on a live cluster and prints rows.
type adminRun struct {
	*admin.Cluster
	out    io.Writer
	asJSON bool
	table  *tabwriter.Writer
	rows   int
}

// adminCommand gives cmd the flags that all such commands have, and makes it run job.
func adminCommand(cmd *cobra.Command, job func(run *adminRun, args []string) error) *cobra.Command {
	var namesrv string
	var run adminRun
	var source identity.Source
	cmd.Flags().StringVar(&namesrv, "namesrv", node.DefaultNamesrvListen, "the name server's address")
	cmd.Flags().BoolVar(&run.asJSON, "json", false, "print a JSON object on each line, instead of a table")
	addClientFlags(cmd.Flags(), &source)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := identity.Load(source)
		if err != nil {
			return err
		}
		if run.Cluster, err = admin.Open(cmd.Context(), id, namesrv, func(warning string) { cmd.PrintErrln("warning:", escape.Line(warning)) }); err != nil {
			return err
		}
		defer run.Close()
		run.out, run.table = cmd.OutOrStdout(), tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		if err = job(&run, args); err != nil && cmd.Context().Err() != nil {
			err = errors.Join(errInterrupted, err)
		}
		return errors.Join(err, run.table.Flush())
	}
	return cmd
}

// A layout is the table for one kind of row.
type layout[T any] struct {
	heading []string
	cells   func(T) []string
}

// printer returns the function that prints a row.
func (l layout[T]) printer(run *adminRun) func(T) error {
	return func(row T) error {
		if run.rows++; run.asJSON {
			return printJSON(run.out, row)
		}
		cells := l.cells(row)
		for i, cell := range cells {
			if cells[i] = asText(cell); cell == "" {
				cells[i] = "-"
			}
		}
		lines := strings.Join(cells, "\t") + "\n"
		if run.rows == 1 {
			lines = strings.Join(l.heading, "\t") + "\n" + lines
		}
		if _, err := io.WriteString(run.table, lines); err != nil || run.rows%alignedRows != 0 {
			return err
		}
		return run.table.Flush()
	}
}

// printAll prints the rows that came with err, and returns that too.
func (l layout[T]) printAll(run *adminRun, rows []T, err error) error {
	printRow := l.printer(run)
	for _, row := range rows {
		if failure := printRow(row); failure != nil {
			return errors.Join(err, failure)
		}
	}
	return err
}

// note says something below the table, on standard error.
func (run *adminRun) note(cmd *cobra.Command, text string) error {
	defer cmd.PrintErrln(text)
	return run.table.Flush()
}

func printJSON[T any](w io.Writer, row T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(row)
}

func decimal[T int | int32 | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// timeCell is in the form that the time flags take.
func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// bodyCell is the start of a message's body.
func bodyCell(m admin.Message) string {
	const shown = 60
	switch {
	case m.BodyError != "":
		return "(" + m.BodyError + ")"
	case m.Body == nil:
		return fmt.Sprintf("(%d bytes, not text)", len(m.BodyBase64))
	}
	start := fmt.Sprintf("%.*s", shown, *m.Body)
	if len(start) < len(*m.Body) {
		start += "…"
	}
	return start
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
