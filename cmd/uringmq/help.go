package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	sectionAnnotation = "section"
	helpWidth         = 120
)

// endSection puts the flags that have no heading in the help yet under this one.
func endSection(flags *pflag.FlagSet, heading string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if annotation(flag, sectionAnnotation) == "" {
			annotate(flag, sectionAnnotation, heading)
		}
	})
}

// flagSections is the part of cmd's help that lists its flags.
func flagSections(cmd *cobra.Command) string {
	var headings, parts, renamed []string
	sections := map[string]*pflag.FlagSet{}
	for _, flag := range flagsOf(cmd.Flags()) {
		heading := cmp.Or(annotation(flag, sectionAnnotation), "Flags")
		if sections[heading] == nil {
			headings, sections[heading] = append(headings, heading), &pflag.FlagSet{}
		}
		sections[heading].AddFlag(flag)
		if variable := variableOf(cmd, flag.Name); variable != variableName(flag.Name) {
			renamed = append(renamed, variable)
		}
	}
	for _, heading := range headings {
		parts = append(parts, heading+":\n"+sections[heading].FlagUsagesWrapped(helpWidth))
	}
	if len(parts) > 0 {
		parts = append(parts, "Each flag can also be set in the environment: --some-flag as "+variableName("some-flag")+".")
	}
	if len(renamed) > 0 {
		parts = append(parts, "These have the command in their names:\n  "+strings.Join(renamed, "\n  "))
	}
	return strings.Join(parts, "\n")
}

const usageTemplate = `Usage:{{if .Runnable}}
  {{.UseLine}}{{end}}{{if .HasAvailableSubCommands}}
  {{.CommandPath}} COMMAND{{end}}{{if .HasExample}}

Examples:
{{.Example}}{{end}}{{if .HasAvailableSubCommands}}

Commands:{{range .Commands}}{{if .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}

Each has its own --help.{{end}}{{with flagSections .}}

{{.}}{{end}}
`

func init() { cobra.AddTemplateFunc("flagSections", flagSections) }
