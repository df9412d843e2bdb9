package store

import (
	"errors"
	"time"

	"github.com/uringmq/uringmq/segment"
)

const (
	// DefaultScrubRate is the default of `uringmq serve`: a terabyte in a day and a half.
	DefaultScrubRate = 8 << 20
	// defaultScrubPause lies between two passes, so that a small log is not read all the time.
	defaultScrubPause = time.Hour
	// scrubStep is how much is read between two pauses.
	scrubStep = 1 << 20
	// scrubSaveInterval bounds how much of a pass a restart repeats.
	scrubSaveInterval = time.Minute
)

// The scrubber reads the whole log again and again, to find damage while a replica still has a sound copy.
type scrubber struct {
	*core
	damage *damageTracker
}

func (s scrubber) run() {
	scrubbing, at := s.job("scrub the log"), s.damage.scrubbed()
	savedAt, savedOffset := time.Now(), at
	for pause := min(roundInterval, s.options.ScrubPause); s.sleep(nil, pause); {
		at = max(at, s.log.Start())
		next, err := s.scrub(at)
		if s.background.Err() != nil {
			return
		}
		if errors.Is(err, segment.ErrExpired) {
			continue
		}
		scrubbing.report(err)
		if err != nil {
			// What cannot be read must not keep the rest from being checked.
			_, at, _ = s.log.Bounds(at)
			at, pause = min(at, s.pipeline.Committer.Durable()), roundInterval
			continue
		}
		s.options.Damage.ScrubbedBytes.Add(next - at)
		pause = time.Duration(float64(next-at) / float64(s.options.ScrubRate) * float64(time.Second))
		if next-at < scrubStep && !s.startsSegment(next) || next == at { // it has reached the end
			s.options.Damage.ScrubPasses.Add(1)
			next, pause = 0, max(pause, s.options.ScrubPause)
		}
		at = next
		if at != savedOffset && (at == 0 || time.Since(savedAt) > scrubSaveInterval) {
			scrubbing.report(s.damage.saveScrubbed(at))
			savedAt, savedOffset = time.Now(), at
		}
	}
}

func (s scrubber) startsSegment(offset int64) bool {
	start, _, ok := s.log.Bounds(offset)
	return ok && start == offset
}

// scrub checks one step from a batch boundary, within its segment, and returns where the next begins.
func (s scrubber) scrub(from int64) (next int64, err error) {
	start, end, ok := s.log.Bounds(from)
	end = min(end, s.pipeline.Committer.Durable())
	if !ok || from >= end {
		return from, nil
	}
	if from == start {
		repaired, err := s.log.Repairer.RepairHeader(start)
		if err != nil {
			return 0, err
		}
		if d := s.log.Locate(start, segment.HeaderSize); repaired {
			s.damage.reported.add(d)
			s.damage.reported.forget(d)
			s.options.Damage.Repaired.Add(1)
			s.logger.Warn("wrote a damaged segment header again", "file", d.File)
		}
	}
	damage, next, err := s.log.Repairer.Check(s.background, segment.Range{From: from, To: end}, from+scrubStep)
	for _, r := range damage {
		s.damage.add(r, byScan)
	}
	return next, err
}
