// Command peers installs RocketMQ, Kafka and NATS JetStream, and measures them and fio beside uringmq.
//
// A host's speed drifts, so the peers take turns within each round of each load. Only one
// runs at a time: the others are stopped, or paused if their state must last.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
)

func main() {
	// With SIGPIPE among them, a closed terminal or pipe also ends in a clean-up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// run returns the exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	progress := log.New(stderr, "", log.Ltime)
	errorLog := log.New(stderr, "peers: ", 0)
	options, err := parseOptions(args, stderr)
	if errors.Is(err, pflag.ErrHelp) {
		return 0
	}
	if err != nil {
		errorLog.Printf("%v (see --help)", err)
		return 2
	}
	report, err := compare(ctx, options, progress)
	if ctx.Err() != nil {
		errorLog.Print("interrupted")
		return 130
	}
	// What was measured before a failure is still worth having.
	if len(report.Results)+len(report.Fio) > 0 {
		err = errors.Join(err, publish(report, options.jsonFile, stdout))
	}
	if err != nil {
		errorLog.Print(err)
		return 1
	}
	return 0
}

func publish(report *report, jsonFile string, stdout io.Writer) error {
	_, err := fmt.Fprint(stdout, report.markdown())
	if jsonFile == "" {
		return err
	}
	text, encodeErr := json.MarshalIndent(report, "", "  ")
	if encodeErr != nil {
		return errors.Join(err, encodeErr)
	}
	return errors.Join(err, os.WriteFile(jsonFile, append(text, '\n'), 0o666))
}
