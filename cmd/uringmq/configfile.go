package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/tools/migrate/brokerconf"
)

// withConfigFile returns the brokers to run: s completed by its file, or those that a container's file names.
func (s *serveFlags) withConfigFile() ([]*serveFlags, error) {
	if !s.set.Changed("config") {
		return []*serveFlags{s}, nil
	}
	given := map[string]string{}
	for _, flag := range flagsOf(s.set) {
		if flag.Changed {
			given[flag.Name] = flag.Value.String()
		}
	}
	files, err := brokerconf.Load(s.file, given)
	if err != nil {
		return nil, err
	}
	var brokers []*serveFlags
	for _, file := range files {
		b := s
		if len(files) > 1 {
			if b, err = s.cloneFor(file.File); err != nil {
				return nil, err
			}
		}
		for _, setting := range file.Settings {
			if err := setFlag(b.set.Lookup(setting.Flag), setting.Value, setting.Keys+" in "+file.File); err != nil {
				return nil, err
			}
		}
		logTranslation(file, b.set, s.config.Logger.With("file", file.File))
		brokers = append(brokers, b)
	}
	return brokers, nil
}

// cloneFor gives one broker of a container its own copy of the flags.
func (s *serveFlags) cloneFor(file string) (*serveFlags, error) {
	b := addServeFlags(&pflag.FlagSet{})
	for _, flag := range flagsOf(s.set) {
		if !flag.Changed {
			continue
		}
		if err := setFlag(b.set.Lookup(flag.Name), flag.Value.String(), annotation(flag, originAnnotation)); err != nil {
			return nil, err
		}
	}
	b.file, b.config.Logger = file, s.config.Logger.With("file", file)
	return b, nil
}

// inFile says which broker of a container err is about.
func (s *serveFlags) inFile(err error, given *serveFlags) error {
	if s == given {
		return err
	}
	return fmt.Errorf("%s: %w", s.file, err)
}

func logTranslation(file *brokerconf.Translation, flags *pflag.FlagSet, logger *slog.Logger) {
	for _, s := range file.Overridden {
		logger.Info("a key gives way", "key", s.Keys, "to", cmp.Or(annotation(flags.Lookup(s.Flag), originAnnotation), "--"+s.Flag))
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
}

// writeSettings lists the flags that are set, and where each was.
func writeSettings(out io.Writer, flags *pflag.FlagSet) error {
	var text strings.Builder
	for _, flag := range flagsOf(flags) {
		if flag.Changed && flag.Name != "dry-run" && flag.Name != "config" {
			fmt.Fprintf(&text, "--%s\t%s\t%s\n", flag.Name, escape.Quote(flag.Value.String()), escape.Quote(cmp.Or(annotation(flag, originAnnotation), "the command line")))
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, "FLAG\tVALUE\tSET BY\n"+text.String())
	return errors.Join(err, table.Flush())
}
