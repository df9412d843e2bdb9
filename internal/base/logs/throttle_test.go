package logs

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func (l lines) take() (all []string) {
	for synctest.Wait(); len(l) > 0; {
		all = append(all, <-l)
	}
	return all
}

// Inlined, flood would be another call site for each of its callers.
//
//go:noinline
func flood(logger *slog.Logger, count int) {
	for i := range count {
		logger.With("client", i).Warn("closing")
	}
}

func TestAFloodBecomesALineAMinuteAndHidesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := make(lines, 10_000)
		logger := slog.New(Throttle(slog.NewTextHandler(out, nil)))
		flood(logger, 1000)
		for range 1000 {
			logger.Error("damaged")
		}
		logger.Warn("something else")
		if got := out.take(); len(got) != burst+errorBurst+1 || !strings.Contains(got[len(got)-1], "something else") {
			t.Fatalf("got %q", got)
		}

		time.Sleep(interval)
		got := strings.Join(out.take(), "")
		if strings.Count(got, "\n") != 2 || !strings.Contains(got, "msg=closing client=999 times=980\n") || !strings.Contains(got, "msg=damaged times=900\n") {
			t.Fatalf("after a minute: %q", got)
		}

		for range 600 {
			flood(logger, 10)
			time.Sleep(time.Second)
		}
		if got := out.take(); len(got) != 10 {
			t.Fatalf("in ten minutes: %q", got)
		}

		time.Sleep(time.Hour)
		out.take()
		flood(logger, burst)
		if len(out.take()) != burst {
			t.Error("a quiet hour did not restore the burst")
		}
	})
}
