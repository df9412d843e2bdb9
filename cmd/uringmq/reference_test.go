package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite the table of flags in "+referencePage)

const (
	referencePage  = "../../docs/configuration.md"
	referenceStart = "<!-- serve flags: go test ./cmd/uringmq -run TestTheManualListsTheFlags -update -->\n"
	referenceEnd   = "<!-- end of serve flags -->\n"
)

var (
	// statedDefault matches a default that only words can give, at the end of a usage.
	statedDefault = regexp.MustCompile(` \(default (.*)\)$`)
	// codeInUsage matches what the manual sets as code.
	codeInUsage = regexp.MustCompile(`--[a-z=-]+|\B/[a-z][a-z/]+|\b[A-Z]+_[A-Z_]+|\b\w+\.(yml|conf)`)
)

func flagTable(cmd *cobra.Command) string {
	cell := func(text string) string {
		return strings.ReplaceAll(codeInUsage.ReplaceAllString(text, "`$0`"), "|", `\|`)
	}
	table := "| Flag | Default | Usage |\n|---|---|---|\n"
	for _, f := range flagsOf(cmd.Flags()) {
		_, usage := pflag.UnquoteUsage(f)
		value := ""
		if match := statedDefault.FindStringSubmatch(usage); match != nil {
			value, usage = cell(match[1]), strings.TrimSuffix(usage, match[0])
		} else if f.DefValue != "" {
			value = "`" + f.DefValue + "`"
		}
		table += fmt.Sprintf("| `--%s` | %s | %s |\n", f.Name, value, cell(usage))
	}
	return table
}

func TestTheManualListsTheFlags(t *testing.T) {
	page, err := os.ReadFile(referencePage)
	must(t, err)
	before, rest, _ := strings.Cut(string(page), referenceStart)
	table, after, found := strings.Cut(rest, referenceEnd)
	if !found {
		t.Fatalf("%s lacks the lines\n%s%s", referencePage, referenceStart, referenceEnd)
	}
	switch want := "\n" + flagTable(serveCommand()) + "\n"; {
	case table == want:
	case *update:
		must(t, os.WriteFile(referencePage, []byte(before+referenceStart+want+referenceEnd+after), 0o644))
	default:
		t.Errorf("%s is out of date: run this test with -update", referencePage)
	}
}
