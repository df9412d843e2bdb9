// Package clocktest has a machine whose clocks a test can move. They run with
// package time, and so with the simulated time of testing/synctest.
package clocktest

import (
	"strconv"
	"sync/atomic"
	"time"
)

// A Host is a clock.Host.
type Host struct {
	start               time.Time
	passed, skew, boots atomic.Int64
}

// New returns a host whose clock is right.
func New() *Host { return &Host{start: time.Now()} }

// Pass lets time go by at once.
func (h *Host) Pass(d time.Duration) { h.passed.Add(int64(d)) }

// Skew makes the wall clock wrong by d, or right again with 0.
func (h *Host) Skew(d time.Duration) { h.skew.Store(int64(d)) }

// Reboot makes earlier uptimes meaningless.
func (h *Host) Reboot() { h.boots.Add(1) }

// True is the right time.
func (h *Host) True() time.Time { return time.Now().Add(time.Duration(h.passed.Load())) }

// Now implements clock.Host.
func (h *Host) Now() (wall, monotonic time.Duration) {
	now := h.True()
	return time.Duration(now.UnixNano() + h.skew.Load()), now.Sub(h.start)
}

// Uptime implements clock.Host.
func (h *Host) Uptime() time.Duration { return h.True().Sub(h.start) }

// BootID implements clock.Host.
func (h *Host) BootID() string { return strconv.FormatInt(h.boots.Load(), 10) }
