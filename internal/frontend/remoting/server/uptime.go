package server

import "time"

var started = time.Now()

// Uptime fits an atomic integer, and reads one clock where time.Now reads two. It is never 0.
func Uptime() time.Duration { return time.Since(started) + 1 }

// TimeAt turns an uptime into a deadline.
func TimeAt(uptime time.Duration) time.Time { return started.Add(uptime) }
