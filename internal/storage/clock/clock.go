// Package clock keeps a store's time when the wall clock is wrong for a while.
//
// It gives two readings. Elapsed counts only time that has provably passed, so
// retention goes by it. Now is the wall clock, except that a step which the
// monotonic clock did not make is ignored until it has lasted for Stepout.
//
// Nothing can prove how long a machine was off, so after a reboot a later time
// is believed at once. A step back that only undoes such a jump is believed at once too.
package clock

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Tolerance is the largest step of the wall clock that is followed at once.
	Tolerance = time.Minute
	// Stepout is how long a larger step must last to be believed. ntpd uses the same name and value.
	Stepout = 5 * time.Minute
	// confirmAfter is how long a forward step can be undone without waiting for Stepout.
	confirmAfter = 24 * time.Hour
)

// State is what a Clock keeps from one start to the next. An offset is a Unix time less Elapsed.
// Checkpoints store the fields by name, so they cannot be renamed.
type State struct {
	// Elapsed is the time that has provably passed since the first start.
	Elapsed time.Duration
	// Offset is the offset that is believed, and OffsetSince the value of Elapsed when it last stepped.
	Offset, OffsetSince time.Duration
	// Floor is the offset before the forward steps that are not confirmed yet.
	Floor time.Duration
	// Doubted is the wall clock's own offset, and DoubtedSince the value of Elapsed when that
	// last stepped. It differs from Offset while the wall clock is ignored.
	Doubted, DoubtedSince time.Duration
	// BootID and Uptime let the next start count the time in between.
	BootID string
	Uptime time.Duration
}

// A Clock is safe for concurrent use.
type Clock struct {
	host Host
	// lead is the believed time less the host's monotonic clock.
	lead atomic.Int64

	mu    sync.Mutex
	state State
}

// Start resumes from saved. If that is nil, it believes the wall clock.
func Start(host Host, saved *State) *Clock {
	bootID, uptime := host.BootID(), host.Uptime()
	wall, _ := host.Now()
	c := &Clock{host: host, state: State{Offset: wall, Floor: wall}}
	if saved != nil {
		c.state = *saved
	}
	if s := &c.state; bootID == "" || s.BootID != bootID {
		s.BootID, s.Uptime = bootID, uptime
		if offset := wall - s.Elapsed; offset >= s.Floor-Tolerance {
			s.Offset, s.OffsetSince = offset, s.Elapsed
		}
	}
	c.Tick()
	return c
}

// Now returns the believed time. It is as cheap as time.Now.
func (c *Clock) Now() time.Time {
	wall, monotonic := c.host.Now()
	if believed := monotonic + time.Duration(c.lead.Load()); (wall - believed).Abs() > Tolerance {
		wall = believed
	}
	return time.Unix(0, int64(wall))
}

// Tick decides whether to believe the wall clock, and returns the state. Call it about once a second.
func (c *Clock) Tick() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, uptime := &c.state, c.host.Uptime()
	wall, monotonic := c.host.Now()
	s.Elapsed, s.Uptime = s.Elapsed+max(uptime-s.Uptime, 0), uptime
	offset := wall - s.Elapsed
	if (offset - s.Doubted).Abs() > Tolerance {
		s.DoubtedSince = s.Elapsed
	}
	s.Doubted = offset
	switch step := offset - s.Offset; {
	case step.Abs() <= Tolerance:
		s.Offset = offset
	case step < 0 && offset >= s.Floor-Tolerance, s.Elapsed-s.DoubtedSince >= Stepout:
		s.Offset, s.OffsetSince = offset, s.Elapsed
	}
	if s.Offset < s.Floor || s.Elapsed-s.OffsetSince >= confirmAfter {
		s.Floor = s.Offset
	}
	c.lead.Store(int64(s.Elapsed + s.Offset - monotonic))
	return *s
}

// Ignored is how far the wall clock is ahead of the believed time, or 0 while it is believed.
func (s State) Ignored() time.Duration { return s.Doubted - s.Offset }
