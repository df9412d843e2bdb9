package main

import (
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/tools/display"
	"github.com/uringmq/uringmq/internal/tools/doctor"
)

func doctorCommand() *cobra.Command {
	var dir string
	var asJSON, allowVolatile bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host and a directory suit a store",
		Long: `Check the kernel, its limits, and the disk under a directory, and give a remedy for each problem.
"slow" costs speed. "warn" puts durability or a start at risk. "fail" rules the disk out, and makes the exit status 1.
The time of a durable write is graded excellent, good, fair or poor.
It writes one file of 800 KiB, and removes it.`,
		Example: "  uringmq doctor --dir /var/lib/uringmq",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			facts, err := doctor.Examine(cmd.Context(), dir)
			if err != nil {
				return err
			}
			facts.VolatileAllowed = allowVolatile
			findings := facts.Findings()
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
					Host     doctor.Facts     `json:"host"`
					Findings []doctor.Finding `json:"findings"`
				}{facts, findings})
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), display.Findings(findings))
			}
			if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Verdict == doctor.Fail }) {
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
