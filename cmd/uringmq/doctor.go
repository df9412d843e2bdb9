package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/host"
)

func doctorCommand() *cobra.Command {
	var dir string
	var asJSON, allowVolatile bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host and a directory suit a store",
		Long: `Check the kernel, its limits, and the disk under a directory, and give a remedy for each problem.
"slow" costs speed. "warn" puts durability or a start at risk. "fail" rules the disk out, and makes the exit status 1.
It writes one file of 800 KiB, and removes it.`,
		Example: "  uringmq doctor --dir /var/lib/uringmq",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			facts, err := host.Examine(cmd.Context(), dir)
			if err != nil {
				return err
			}
			facts.VolatileAllowed = allowVolatile
			findings := facts.Findings()
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
					Host     host.Facts     `json:"host"`
					Findings []host.Finding `json:"findings"`
				}{facts, findings})
			} else {
				err = printFindings(cmd.OutOrStdout(), findings)
			}
			if slices.ContainsFunc(findings, func(f host.Finding) bool { return f.Verdict == host.Fail }) {
				return errors.New("this directory is not fit for a store")
			}
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "dir", ".", "a directory on the file system to check")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the facts and the findings as JSON")
	addVolatileFlag(cmd.Flags(), &allowVolatile)
	return cmd
}

func printFindings(w io.Writer, findings []host.Finding) error {
	var text strings.Builder
	for _, f := range findings {
		if fmt.Fprintf(&text, "%-5s %-23s %s\n", f.Verdict, f.Check, asText(f.Value)); f.Remedy != "" {
			fmt.Fprintf(&text, "%30s%s\n", "", f.Remedy)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
