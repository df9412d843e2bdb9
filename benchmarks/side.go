package benchmarks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/benchmarks/report"
)

// A side is one build in a comparison. Between its turns its server is paused, so
// that its background work takes nothing from the other side.
type side struct {
	name string
	run  *run
	// trial is that of the current load.
	trial *trial
}

func (s *side) blame(err error) error {
	if err != nil {
		return fmt.Errorf("%s (%s): %w", s.name, s.run.Executable, err)
	}
	return nil
}

// renewStore leaves a store whose coming segments are all reused ones.
func (s *side) renewStore(ctx context.Context) error {
	if err := os.RemoveAll(s.trial.dir); err != nil {
		return err
	}
	return s.trial.writeThrough(ctx, Broker)
}

func (s *side) start(ctx context.Context) error {
	s.trial.makeBodies()
	if err := s.trial.prepare(ctx); err != nil {
		return err
	}
	return s.trial.subject.process.Pause()
}

func (s *side) resume(ctx context.Context) error {
	if err := s.trial.subject.process.Resume(); err != nil || s.trial.Workload != Backlog {
		return err
	}
	return s.trial.restart(ctx) // the last turn has warmed the backlog
}

// takeTurn times a resumed server and pauses it. Unless profile is empty, that file gets a CPU profile.
func (s *side) takeTurn(ctx context.Context, profile string) (report.Result, error) {
	t := s.trial
	var profiling errgroup.Group
	if profile != "" {
		profiling.Go(func() error { return saveProfile(ctx, t.subject.httpAddress, t.Duration, profile) })
	}
	result, err := t.timed(ctx)
	if err = errors.Join(err, profiling.Wait()); err != nil {
		return result, err
	}
	return result, t.subject.process.Pause()
}

func (s *side) readBack(ctx context.Context) error {
	t := s.trial
	if !t.ReadBack {
		return nil
	}
	if err := t.subject.process.Resume(); err != nil {
		return err
	}
	lost, err := t.generator.ReadBack(ctx, t.subject, true, t.progress.showReading)
	if err == nil && lost > 0 {
		err = fmt.Errorf("it lost %d of %d acknowledged messages", lost, t.generator.Acknowledged())
	}
	return err
}

func (s *side) stop() error {
	if s.trial.subject != nil {
		_ = s.trial.subject.process.Resume() // if it is gone, end says how
	}
	return s.trial.end()
}

// saveProfile covers the whole seconds of a duration, since the server takes no fractions.
func saveProfile(ctx context.Context, address string, duration time.Duration, path string) error {
	url := fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", address, max(duration/time.Second, 1))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	profile, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the request for a profile got %s", response.Status)
	}
	return os.WriteFile(path, profile, 0o644)
}
