package segment

import (
	"sync"
	"time"
)

const (
	// maxCommitDelay is what reads may add to the mean time of a commit, as a multiple of it.
	maxCommitDelay = 1
	// Reads get between these shares of the time. Even at the largest, some commits run alone and can be timed.
	minReadShare, maxReadShare = 0.25, 0.9
	// firstReadShare holds until commits have been timed both ways.
	firstReadShare = 0.5
	// Short pauses are saved up: a sleep takes minPause anyway, and only one of pauseCommits has a whole commit in it.
	minPause     = time.Millisecond
	pauseCommits = 3
)

// A pacer decides for how much of the time a backlog is read beside a busy writer. It compares the commits that
// overlap a read with those that do not. So a device that does both at once is read nearly all the time, and one
// that makes commits wait is read less. Its times are on the throttle's clock, and it sees one read at a time.
type pacer struct {
	mu            sync.Mutex
	alone, beside movingMean

	// The last read began and ended at these times, unless it is still reading.
	began, ended time.Duration
	reading      bool
	// owed is the pause that was due when it ended.
	owed time.Duration
}

// A movingMean follows about the last 32 values. It is 0 before the first.
type movingMean time.Duration

func (m *movingMean) add(value time.Duration) {
	if *m == 0 {
		*m = movingMean(value)
	}
	*m += (movingMean(value) - *m) / 32
}

func (p *pacer) noteCommit(now, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reading || p.ended > now-took {
		p.beside.add(took)
	} else {
		p.alone.add(took)
	}
}

// pause is how long the next read must wait.
func (p *pacer) pause(now time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if left := p.owed - (now - p.ended); left >= max(minPause, pauseCommits*time.Duration(p.alone)) {
		return left
	}
	return 0
}

func (p *pacer) beginRead(now time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.owed = max(p.owed-(now-p.ended), -minPause) // a sleep that was too long is made up for, but not an idle time
	p.reading, p.began = true, now
}

func (p *pacer) endRead(now time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	share := p.readShare()
	p.owed += time.Duration(float64(now-p.began) * (1 - share) / share)
	p.reading, p.ended = false, now
}

func (p *pacer) readShare() float64 {
	switch {
	case p.alone == 0 || p.beside == 0:
		return firstReadShare
	case p.beside <= p.alone:
		return maxReadShare
	}
	return min(max(maxCommitDelay*float64(p.alone)/float64(p.beside-p.alone), minReadShare), maxReadShare)
}
