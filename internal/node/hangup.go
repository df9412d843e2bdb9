package node

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
)

// onHangup calls reload for each SIGHUP until stop. It also keeps the signal from ending a process that has nothing to reload.
func onHangup(ctx context.Context, reload func(context.Context)) (stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, cancel := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	waiting.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
				reload(ctx)
			}
		}
	})
	return func() {
		cancel()
		waiting.Wait()
		signal.Stop(hangups)
	}
}

// A part is some files that SIGHUP reads again.
type part struct {
	name string
	// reread changes nothing. Apply does, and cannot fail.
	reread func() (apply func(), err error)
}

// reloadAll applies all the parts or none, and logs which.
func reloadAll(parts []part, logger *slog.Logger) error {
	if len(parts) == 0 {
		logger.Info("SIGHUP reloads only the files of --config, of --acl and of TLS, and there are none")
		return nil
	}
	var names []string
	var changes []func()
	for _, p := range parts {
		apply, err := p.reread()
		if err != nil {
			logger.Error("cannot reload "+p.name+", so nothing has changed", "error", err)
			return fmt.Errorf("%s: %w", p.name, err)
		}
		names, changes = append(names, p.name), append(changes, apply)
	}
	for _, apply := range changes {
		apply()
	}
	logger.Info("reloaded " + strings.Join(names, ", "))
	return nil
}
