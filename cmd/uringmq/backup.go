package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/datadir"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func backupCommand() *cobra.Command {
	var dir, to string
	var allowVolatile bool
	var options store.BackupOptions
	cmd := &cobra.Command{
		Use:   "backup --to DIRECTORY",
		Short: "Copy a store, running or stopped, and check the copy",
		Long: `Copy a store, running or stopped, into a new or empty directory, and check every checksum of the copy.
It holds all that was durable when the command began. To restore it, serve it or a copy of it.
Damage in the store is copied as it is, named, and makes the exit status 1.`,
		Example: `  uringmq backup --dir /var/lib/uringmq/store --to /mnt/backups/monday
  uringmq backup --dir /var/lib/uringmq/store --to /mnt/backups/tuesday --read-rate 50MiB`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if to == "" {
				return errors.New("name the copy's directory with --to")
			}
			if err := datadir.CheckDurable(to, allowVolatile); err != nil {
				return err
			}
			datadir.WarnIfVolatile(to, newLogger(cmd))
			bar := display.NewProgress(cmd.ErrOrStderr())
			options.Copying = func(done float64) { bar.Show("copying", done) }
			options.Checking = func(done float64) { bar.Show("checking the copy", done) }
			report, err := store.Backup(cmd.Context(), dir, to, options)
			bar.Finish()
			if err != nil {
				return unlessInterrupted(err, to)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%scopied %s sound messages in %s of log to %s\n",
				display.Damage("damaged", report.Damage), humanize.Comma(report.Messages), humanize.IBytes(uint64(report.LogBytes)), to)
			if len(report.Damage) > 0 {
				return errors.New("the copy is complete but damaged, as the store most likely is; a broker steps over the damage and serves the rest")
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addDirFlag(flags, &dir)
	flags.StringVar(&to, "to", "", "a new or empty directory for the copy")
	addVolatileFlag(flags, &allowVolatile)
	flags.Var(sizeFlag(&options.Rate), "read-rate", "read at most this much a second, to spare the broker's disk (default no limit)")
	addIOFlag(flags, &options.IO)
	return cmd
}

// unlessInterrupted rewords the error of a job that was filling dir, if a signal ended it.
func unlessInterrupted(err error, dir string) error {
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("interrupted: %s holds no store; run the command again to start anew", dir)
	}
	return err
}
