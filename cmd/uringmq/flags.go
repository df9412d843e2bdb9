package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/dump"
	"github.com/uringmq/uringmq/segment"
)

// A parsedFlag is a flag whose value has a parser of its own.
type parsedFlag[T any] struct {
	value  *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (f parsedFlag[T]) Type() string   { return f.kind }
func (f parsedFlag[T]) String() string { return f.format(*f.value) }

func (f parsedFlag[T]) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	return err
}

func nameFlag[T ~string](value *T, kind string, parse func(string) (T, error)) pflag.Value {
	return parsedFlag[T]{value, kind, parse, func(v T) string { return string(v) }}
}

// A completableFlag is a flag whose values the shell can complete.
type completableFlag struct {
	pflag.Value
	options []string
}

func offer[T ~string](value pflag.Value, options ...T) pflag.Value {
	o := completableFlag{Value: value}
	for _, option := range options {
		o.options = append(o.options, string(option))
	}
	return o
}

func choiceFlag[T ~string](kind string, options []T) func(*T) pflag.Value {
	return func(value *T) pflag.Value {
		return offer(nameFlag(value, kind, func(text string) (T, error) { return choice.Parse(kind, text, options...) }), options...)
	}
}

func backendFlag(value *disk.Backend) pflag.Value {
	return offer(nameFlag(value, "backend", disk.ParseBackend), append([]disk.Backend{disk.Auto}, disk.Backends...)...)
}

func sizeFlag[T int | int64](value *T) pflag.Value {
	return parsedFlag[T]{value, "size", parseSize[T], formatSize[T]}
}

// formatSize never rounds, so that parseSize gives the same size back.
func formatSize[T int | int64](size T) string {
	if size == 0 {
		return "0"
	}
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for len(units) > 1 && size%1024 == 0 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%d%s", size, units[0])
}

func parseSize[T int | int64](text string) (T, error) {
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || size > math.MaxInt {
		return 0, errors.New("give a size like 4096, 64KiB, 16MiB or 3GiB")
	}
	return T(size), nil
}

func countFlag(value *int) pflag.Value {
	return parsedFlag[int]{value, "number", func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil {
			err = errors.New("give a whole number, or several with commas between them")
		}
		return n, err
	}, strconv.Itoa}
}

func rateFlag(value *float64) pflag.Value {
	return parsedFlag[float64]{value, "rate", func(text string) (float64, error) {
		rate, unit, err := humanize.ParseSI(text)
		if err != nil || unit != "" {
			err = errors.New("give messages a second, like 500 or 20k, or several rates with commas between them")
		}
		return rate, err
	}, humanize.Ftoa}
}

func intervalFlag(value *time.Duration) pflag.Value {
	return parsedFlag[time.Duration]{value, "duration", func(text string) (time.Duration, error) {
		interval, err := time.ParseDuration(text)
		if err != nil || interval <= 0 {
			err = errors.New("give a positive time, like 500us or 10ms")
		}
		return interval, err
	}, time.Duration.String}
}

func timeFlag(value *time.Time) pflag.Value {
	return parsedFlag[time.Time]{value, "time", dump.ParseTime, func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.Format(time.RFC3339Nano)
	}}
}

// A list is a flag with several values, given with commas or by repeating it. They replace its default.
type list[T comparable] struct {
	values  *[]T
	element func(*T) pflag.Value
	given   bool
}

func listFlag[T comparable](values *[]T, element func(*T) pflag.Value) pflag.Value {
	l := &list[T]{values: values, element: element}
	if o, ok := element(new(T)).(completableFlag); ok {
		return offer(l, o.options...)
	}
	return l
}

func (l *list[T]) Type() string { return l.element(new(T)).Type() + "s" }

func (l *list[T]) String() string {
	var texts []string
	for _, value := range *l.values {
		texts = append(texts, l.element(&value).String())
	}
	return strings.Join(texts, ",")
}

func (l *list[T]) Set(text string) error {
	if !l.given {
		*l.values, l.given = nil, true
	}
	for part := range strings.SplitSeq(text, ",") {
		var value T
		if err := l.element(&value).Set(strings.TrimSpace(part)); err != nil {
			return err
		}
		if !slices.Contains(*l.values, value) {
			*l.values = append(*l.values, value)
		}
	}
	return nil
}

func addFlushFlag(flags *pflag.FlagSet, mode *flush.Mode) {
	*mode = flush.Sync
	flags.Var(offer(nameFlag(mode, "mode", flush.ParseMode), flush.Modes...), "flush",
		"acknowledge a message once it is durable (sync), written (async) or buffered (memory); each is sync without the group commit")
}

func addCompressFlag(flags *pflag.FlagSet, compression *segment.Compression) {
	*compression = segment.Off
	flags.Var(compressFlag(compression), "compress", "compress the log: off, s2 for speed, or zstd for space")
}

var compressFlag = choiceFlag("codec", segment.Compressions)

func addCommitWaitFlag(flags *pflag.FlagSet, wait *time.Duration) {
	flags.DurationVar(wait, "commit-wait", 0, "with --flush sync, gather messages for this long before each write")
}

func addDirFlag(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "dir", node.DefaultDir, "the store's directory")
}

func addVolatileFlag(flags *pflag.FlagSet, allow *bool) {
	flags.BoolVar(allow, "allow-volatile", false, "accept a directory where a sync makes nothing durable, as on tmpfs")
}

func addIOFlag(flags *pflag.FlagSet, backend *disk.Backend) {
	*backend = disk.Auto
	flags.Var(backendFlag(backend), "io", "auto, uring, direct or pagecache")
}

// needsTopic is the argument check of a command whose first argument is a topic.
func needsTopic(args []string) error {
	if len(args) == 0 {
		return errors.New("name a topic")
	}
	return record.CheckTopic(args[0])
}
