package main

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/datadir"
	"github.com/uringmq/uringmq/internal/tools/display"
)

// storeCommands work on a store's files.
func storeCommands() []*cobra.Command {
	return []*cobra.Command{verifyCommand(), dumpCommand(), rebuildCommand(), backupCommand(), importCommand()}
}

func verifyCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every checksum in a stopped store",
		Long: `Read a stopped store and check every checksum, changing nothing.
Each damaged file is named with its offset, and makes the exit status 1.`,
		Example: "  uringmq verify --dir /var/lib/uringmq/store",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			bar := display.NewProgress(cmd.ErrOrStderr())
			report, err := store.Verify(cmd.Context(), dir, store.Options{}, func(done float64) { bar.Show("verifying", done) })
			bar.Finish()
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), display.Verified(report))
			switch {
			case len(report.Damage) > 0:
				return errors.New("the log is damaged; a broker steps over the damage and serves the rest, unless a replica can repair it")
			case len(report.DerivedDamage) > 0:
				return errors.New("no message is lost, but some files need `uringmq rebuild`; a broker also repairs them by itself")
			}
			return err
		},
	}
	addDirFlag(cmd.Flags(), &dir)
	return cmd
}

func rebuildCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "rebuild",
		Short: "Make a stopped store's queues and index anew from its log",
		Long: `Make a stopped store's queues, index and checkpoint anew from its log, with the same queue offsets.
A manifest that is missing, or damaged in both copies, is made anew from the segments.`,
		Example: "  uringmq rebuild --dir /var/lib/uringmq/store",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := datadir.ClaimLog(dir, false); err != nil {
				return err
			}
			bar := display.NewProgress(cmd.ErrOrStderr())
			recovery, err := store.Rebuild(cmd.Context(), dir, store.Options{Logger: newLogger(cmd)}, func(done float64) { bar.Show("rebuilding", done) })
			bar.Finish()
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%srebuilt the queues and the index from %s of log\n",
				display.Damage("stepped over", recovery.Damage), humanize.IBytes(uint64(recovery.ReplayedBytes)))
			return err
		},
	}
	addDirFlag(cmd.Flags(), &dir)
	return cmd
}
