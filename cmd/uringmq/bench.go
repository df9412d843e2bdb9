package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/benchmarks"
)

var errInterrupted = errors.New("interrupted")

func benchCommand() *cobra.Command {
	var config benchmarks.Config
	var layers []string
	var jsonPath string
	size := int64(1024)
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure this host's disk, the engine and the broker",
		Long: `Measure the raw device, the engine in process and the broker over TCP, one after the other.
Everything written is read back, and any loss makes the exit status 1.
It works in a new folder under --dir, uses at most 4 GiB or half the free space, and removes that folder.`,
		Example: `  uringmq bench
  uringmq bench --dir /mnt/nvme --layer engine --flush async --size 128 --json result.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Layers, err = parseLayers(layers); err != nil {
				return err
			}
			if jsonPath != "" && jsonPath != "-" {
				if err := unix.Access(filepath.Dir(jsonPath), unix.W_OK); err != nil {
					return fmt.Errorf("cannot write %s: %w", jsonPath, err)
				}
			}
			if config.Executable, err = os.Executable(); err != nil {
				return err
			}
			bar := newProgress(cmd.ErrOrStderr())
			config.Size, config.Progress = int(size), bar.show
			report, err := benchmarks.Run(cmd.Context(), config)
			if bar.finish(); cmd.Context().Err() != nil {
				return errInterrupted
			}
			if len(report.Results) == 0 {
				return err
			}
			return errors.Join(err, writeReport(cmd, &report, jsonPath))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Dir, "dir", ".", "a directory on the file system to measure")
	flags.StringSliceVar(&layers, "layer", nil, "measure only this layer: device, engine or broker; may be repeated")
	addFlushFlag(flags, &config.Flush)
	addIOFlag(flags, &config.IO)
	flags.Var(sizeFlag(&size), "size", "the size of each message's body")
	flags.IntVar(&config.InFlight, "inflight", 1024, "how many messages may await their acknowledgement")
	flags.DurationVar(&config.Duration, "duration", 5*time.Second, "how long each layer writes")
	flags.StringVar(&jsonPath, "json", "", "also write the results to this file as JSON; - writes only JSON, to standard output")
	return cmd
}

// parseLayers returns the named layers, or all, from the bottom up.
func parseLayers(names []string) ([]benchmarks.Layer, error) {
	wanted := map[benchmarks.Layer]bool{}
	for _, name := range names {
		layer, err := benchmarks.ParseLayer(name)
		if err != nil {
			return nil, err
		}
		wanted[layer] = true
	}
	return slices.DeleteFunc(slices.Clone(benchmarks.Layers), func(l benchmarks.Layer) bool { return len(wanted) > 0 && !wanted[l] }), nil
}

func writeReport(cmd *cobra.Command, report *benchmarks.Report, jsonPath string) error {
	if jsonPath != "-" {
		if err := report.WriteTable(cmd.OutOrStdout()); err != nil || jsonPath == "" {
			return err
		}
	}
	encoded, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	if encoded = append(encoded, '\n'); jsonPath == "-" {
		_, err = cmd.OutOrStdout().Write(encoded)
		return err
	}
	return os.WriteFile(jsonPath, encoded, 0o644)
}
