package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/tools/migrate/brokerconf"
)

// applyConfigFile sets the flags that the command line and the environment have left open.
func applyConfigFile(cmd *cobra.Command, path string, logger *slog.Logger) error {
	given := map[string]string{}
	for _, flag := range flagsOf(cmd) {
		if flag.Changed {
			given[flag.Name] = flag.Value.String()
		}
	}
	file, err := brokerconf.Translate(path, given)
	if err != nil {
		return err
	}
	for _, s := range file.Settings {
		flag := cmd.Flags().Lookup(s.Flag)
		if flag == nil {
			return fmt.Errorf("%s in %s is not supported", s.Keys, path)
		}
		if err := setFlag(flag, s.Value, s.Keys+" in "+path); err != nil {
			return err
		}
	}
	logger = logger.With("file", path)
	for _, s := range file.Overridden {
		logger.Info("a key gives way", "key", s.Keys, "to", cmp.Or(annotation(cmd.Flags().Lookup(s.Flag), originAnnotation), "--"+s.Flag))
	}
	for _, note := range file.Notes {
		logger.Info(note)
	}
	if len(file.Ignored) > 0 {
		logger.Info("these keys tune parts that only Apache's broker has", "keys", strings.Join(file.Ignored, ","))
	}
	for _, warning := range file.Warnings {
		logger.Warn(warning)
	}
	if len(file.Unknown) > 0 {
		logger.Warn("these keys are unknown, and have no effect", "keys", strings.Join(file.Unknown, ","))
	}
	return nil
}

// writeSettings lists the flags that are set, and where each was.
func writeSettings(out io.Writer, cmd *cobra.Command) error {
	var text strings.Builder
	for _, flag := range flagsOf(cmd) {
		if flag.Changed && flag.Name != "dry-run" && flag.Name != "config" {
			fmt.Fprintf(&text, "--%s\t%s\t%s\n", flag.Name, asText(flag.Value.String()), asText(cmp.Or(annotation(flag, originAnnotation), "the command line")))
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, "FLAG\tVALUE\tSET BY\n"+text.String())
	return errors.Join(err, table.Flush())
}
