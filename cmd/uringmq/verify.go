package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/datadir"
	"github.com/uringmq/uringmq/segment"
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
		Example: "  uringmq verify --dir /var/lib/uringmq",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			bar := newProgress(cmd.ErrOrStderr())
			report, err := store.Verify(cmd.Context(), dir, store.Options{}, func(done float64) { bar.show("verifying", done) })
			if bar.finish(); err != nil {
				return err
			}
			text := listDamage("damaged", report.Damage) + listDamage("damaged, can be rebuilt", report.ViewDamage)
			if report.TornBytes > 0 {
				text += fmt.Sprintf("%d bytes at the log's end were never durable; the next start cuts them\n", report.TornBytes)
			}
			text += fmt.Sprintf("%s sound messages in %s of log\n", humanize.Comma(report.Messages), humanize.IBytes(uint64(report.LogBytes)))
			switch _, err = fmt.Fprint(cmd.OutOrStdout(), text); {
			case len(report.Damage) > 0:
				return errors.New("the log is damaged; a broker steps over the damage and serves the rest, unless a replica can mend it")
			case len(report.ViewDamage) > 0:
				return errors.New("no message is lost, but some files need `uringmq rebuild`; a broker also repairs them by itself")
			}
			return err
		},
	}
	addDirFlag(cmd.Flags(), &dir)
	return cmd
}

func listDamage(label string, damage []segment.Damage) string {
	var text strings.Builder
	for _, d := range damage {
		fmt.Fprintf(&text, "%s: %s\n", label, asText(fmt.Sprint(d)))
	}
	return text.String()
}

func rebuildCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "rebuild",
		Short: "Make a stopped store's queues and index anew from its log",
		Long: `Make a stopped store's queues, index and checkpoint anew from its log, with the same queue offsets.
A manifest that is missing, or damaged in both copies, is made anew from the segments.`,
		Example: "  uringmq rebuild --dir /var/lib/uringmq",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := datadir.ClaimLog(dir, false); err != nil {
				return err
			}
			bar := newProgress(cmd.ErrOrStderr())
			recovery, err := store.Rebuild(cmd.Context(), dir, store.Options{Logger: newLogger(cmd)}, func(done float64) { bar.show("rebuilding", done) })
			if bar.finish(); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%srebuilt the queues and the index from %s of log\n",
				listDamage("stepped over", recovery.Damage), humanize.IBytes(uint64(recovery.ReplayedBytes)))
			return err
		},
	}
	addDirFlag(cmd.Flags(), &dir)
	return cmd
}
