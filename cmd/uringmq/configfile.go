package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/tools/migrate/brokerconf"
)

// fileAnnotation marks the flags that a file has set.
const fileAnnotation = "file"

// withConfigFile returns the brokers to run: s completed by its file, or those that a container's file names.
func (s *serveFlags) withConfigFile() ([]*serveFlags, error) {
	if !s.set.Changed("config") {
		return []*serveFlags{s}, nil
	}
	files, err := s.translate()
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
		if err := b.take(file); err != nil {
			return nil, err
		}
		b.source = newConfigSource(s, b, files, file)
		logTranslation(file, b.set, s.config.Logger.With("file", file.File))
		brokers = append(brokers, b)
	}
	return brokers, nil
}

// givenFlags are those that the command line and the environment have set.
func (s *serveFlags) givenFlags() []*pflag.Flag {
	return slices.DeleteFunc(flagsOf(s.set), func(flag *pflag.Flag) bool { return !flag.Changed || annotation(flag, fileAnnotation) != "" })
}

// translate reads the file of --config, and those that it names.
func (s *serveFlags) translate() ([]*brokerconf.Translation, error) {
	given := map[string]string{}
	for _, flag := range s.givenFlags() {
		given[flag.Name] = flag.Value.String()
	}
	return brokerconf.Load(s.file, given)
}

// take sets the flags that a file asks for.
func (s *serveFlags) take(file *brokerconf.Translation) error {
	for _, setting := range file.Settings {
		flag := s.set.Lookup(setting.Flag)
		if err := setFlag(flag, setting.Value, setting.Keys+" in "+file.File); err != nil {
			return err
		}
		annotate(flag, fileAnnotation, file.File)
	}
	return nil
}

// cloneFor copies the given flags, for one broker of a container or for a reload.
func (s *serveFlags) cloneFor(file string) (*serveFlags, error) {
	b := addServeFlags(&pflag.FlagSet{})
	for _, flag := range s.givenFlags() {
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
		logger.Info("a key gives way", "key", s.Keys, "to", givenAs(flags.Lookup(s.Flag)))
	}
	for _, note := range file.Notes {
		logger.Info(note)
	}
	if len(file.Ignored) > 0 {
		logger.Info("these keys tune parts that only Apache's broker has", "keys", strings.Join(file.Ignored, ","))
	}
	logWarnings(file, logger)
}

func logWarnings(file *brokerconf.Translation, logger *slog.Logger) {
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
			fmt.Fprintf(&text, "--%s\t%s\t%s\n", flag.Name, escape.Quote(flag.Value.String()), escape.Quote(originOf(flag)))
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, "FLAG\tVALUE\tSET BY\n"+text.String())
	return errors.Join(err, table.Flush())
}

// originOf says what has set a flag. It is empty for a default.
func originOf(flag *pflag.Flag) string {
	if !flag.Changed {
		return ""
	}
	return cmp.Or(annotation(flag, originAnnotation), "the command line")
}

// givenAs names a given flag as the user has: by its variable, or as a flag.
func givenAs(flag *pflag.Flag) string {
	return cmp.Or(annotation(flag, originAnnotation), "--"+flag.Name)
}
