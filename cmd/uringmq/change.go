package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

// This file has what the commands that change topics and groups share.

// withVerbs gives cmd its subcommands, and makes any other word an error.
func withVerbs(cmd *cobra.Command, verbs ...*cobra.Command) *cobra.Command {
	cmd.Args, cmd.DisableFlagsInUseLine = cobra.NoArgs, true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(verbs...)
	return cmd
}

// changeCommand makes cmd run a change of the thing that its argument names, and print what it has done on each server.
func changeCommand(cmd *cobra.Command, change func(run *adminRun, name string, scope admin.Scope) ([]admin.Outcome, error)) *cobra.Command {
	var scope admin.Scope
	cmd.Flags().StringVar(&scope.Cluster, "cluster", "", "only this cluster's brokers; needed if the name server knows several")
	cmd.Flags().Var(namesFlag(&scope.Brokers, checkBrokerName), "broker", "only these brokers, with commas between them")
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		outcomes, err := change(run, args[0], scope)
		return printAll(run, display.Outcomes, outcomes, err)
	})
}

// deleteCommand is changeCommand for a deletion, which first says what it would lose.
func deleteCommand(cmd *cobra.Command, plan func(*admin.Cluster, context.Context, string, admin.Scope) (*admin.Deletion, error)) *cobra.Command {
	var yes bool
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "delete without asking")
	return changeCommand(cmd, func(run *adminRun, name string, scope admin.Scope) ([]admin.Outcome, error) {
		deletion, err := plan(run.Cluster, cmd.Context(), name, scope)
		if err != nil {
			return nil, err
		}
		cmd.PrintErr(display.Losses(deletion))
		if err := display.Plan(run.Table, deletion); err != nil {
			return nil, err
		}
		if !yes {
			if err := confirm(cmd, "Delete it?"); err != nil {
				return nil, fmt.Errorf("nothing has changed: %w", err)
			}
		}
		return run.Delete(cmd.Context(), deletion)
	})
}

// confirm fails unless somebody at a terminal says yes.
func confirm(cmd *cobra.Command, question string) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("there is no terminal to ask at, so give --yes")
	}
	cmd.PrintErr(question, " [y/N] ")
	return untilDone(cmd.Context(), func() error {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // The end of the input is a no.
		if _, err := choice.Parse("answer", answer, "y", "yes"); err != nil {
			return errors.New("the answer was not yes")
		}
		return nil
	})
}

// namesFlag takes names with commas between them, and may be repeated.
func namesFlag(names *[]string, check func(string) error) pflag.Value {
	return parsedFlag[[]string]{names, "names", func(text string) ([]string, error) {
		list := *names
		for name := range strings.SplitSeq(text, ",") {
			name = strings.TrimSpace(name)
			if err := check(name); err != nil {
				return nil, err
			}
			if !slices.Contains(list, name) {
				list = append(list, name)
			}
		}
		return list, nil
	}, func(list []string) string { return strings.Join(list, ",") }}
}

// settingFlag leaves the setting nil unless the flag is given.
func settingFlag[T any](setting **T, kind string, parse func(string) (T, error)) pflag.Value {
	return parsedFlag[*T]{setting, kind, func(text string) (*T, error) {
		value, err := parse(strings.TrimSpace(text))
		return &value, err
	}, func(*T) string { return "" }}
}

func choiceSetting[T ~string](setting **T, kind string, options ...T) pflag.Value {
	return offer(settingFlag(setting, kind, func(text string) (T, error) { return choice.Parse(kind, text, options...) }), options...)
}

func numberSetting[T int | int32](setting **T, least, most T) pflag.Value {
	return settingFlag(setting, "number", func(text string) (T, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < int64(least) || n > int64(most) {
			return 0, fmt.Errorf("give a whole number from %d to %d", least, most)
		}
		return T(n), nil
	})
}

func addOrderedFlag(flags *pflag.FlagSet, setting **bool, usage string) {
	value := parsedFlag[*bool]{setting, "bool", func(text string) (*bool, error) {
		ordered, err := strconv.ParseBool(text)
		if err != nil {
			return nil, errors.New("give true or false")
		}
		return &ordered, nil
	}, func(*bool) string { return "" }}
	flags.VarPF(value, "ordered", "", usage+"; --ordered=false undoes it").NoOptDefVal = "true"
}
