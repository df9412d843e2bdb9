package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

var (
	invocation = regexp.MustCompile(`\buringmq ([a-z][^|>#)\n]*)`)
	flagInText = regexp.MustCompile(`--[a-z0-9-]+`)
)

func TestEveryCommandHasExamplesWithFlagsThatExist(t *testing.T) {
	root := rootCommand()
	eachCommand(root, func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, example := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
			shown, _, err := root.Find(strings.Fields(example[1]))
			must(t, err)
			for _, flag := range flagInText.FindAllString(example[1], -1) {
				if shown.Flags().Lookup(flag[2:]) == nil {
					t.Errorf("%s has no %s", shown.CommandPath(), flag)
				}
			}
		}
	})
}
