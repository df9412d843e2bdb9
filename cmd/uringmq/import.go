package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/datadir"
	"github.com/uringmq/uringmq/internal/tools/display"
	"github.com/uringmq/uringmq/internal/tools/migrate/rocketstore"
)

func importCommand() *cobra.Command {
	var dir string
	var allowVolatile bool
	options := rocketstore.Options{Store: store.Options{SegmentSize: store.DefaultSegmentSize}}
	cmd := &cobra.Command{
		Use:   "import --from ROCKETMQ_STORE",
		Short: "Make a store from a stopped Apache RocketMQ broker's",
		Long: `Make a store, in a new or empty directory, from that of a stopped Apache RocketMQ 4.9 or 5.x broker, which is only read.
Messages keep their queue offsets, unique keys and store times; their offset ids change.
Topics, groups, consumer offsets, pending delays, timers and undecided transactions come along.
What cannot be brought over ends the import, by name. With --allow-loss it is counted instead.`,
		Example: `  uringmq import --from /home/rocketmq/store --dir /var/lib/uringmq/store
  uringmq import --from /home/rocketmq/store --commitlog /data1/commitlog,/data2/commitlog --dir /var/lib/uringmq/store`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.From == "" {
				return errors.New("name RocketMQ's storePathRootDir with --from")
			}
			logger := newLogger(cmd)
			layout := datadir.Layout{Dir: dir, IsDefault: !cmd.Flags().Changed("dir"), AllowVolatile: allowVolatile}
			if err := layout.Prepare(false, logger); err != nil {
				return err
			}
			datadir.WarnIfVolatile(dir, logger)
			bar, began := display.NewProgress(cmd.ErrOrStderr()), time.Now()
			options.Progress = bar.Show
			report, err := rocketstore.Import(cmd.Context(), dir, options)
			bar.Finish()
			if errors.Is(err, rocketstore.ErrLoss) {
				return fmt.Errorf("%w\nNothing was imported. With --allow-loss all such things are left out, and counted", err)
			} else if err != nil {
				return unlessInterrupted(err, dir)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), display.Imported(report, dir, time.Since(began)))
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.From, "from", "", "RocketMQ's storePathRootDir")
	flags.StringSliceVar(&options.LogDirs, "commitlog", nil, "RocketMQ's storePathCommitLog, if it is not commitlog in --from")
	addDirFlag(flags, &dir)
	addVolatileFlag(flags, &allowVolatile)
	flags.BoolVar(&options.AllowLoss, "allow-loss", false, "leave out what is damaged or unsupported, and count it")
	flags.Var(sizeFlag(&options.Store.SegmentSize), "segment-size", "the size of each file of the new log")
	addIOFlag(flags, &options.Store.IO)
	addCompressFlag(flags, &options.Store.Compression)
	return cmd
}
