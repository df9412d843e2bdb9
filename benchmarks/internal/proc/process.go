// Package proc reads what a process uses of the host, pauses it, and evicts files from the page cache.
package proc

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A Process is the id of a running process.
type Process int

// CPU is the processor time of all its threads so far.
func (p Process) CPU() (time.Duration, error) {
	// This is the clock that clock_getcpuclockid(3) names.
	const scheduledTime = 2
	var t unix.Timespec
	if err := unix.ClockGettime(int32(^p<<3|scheduledTime), &t); err != nil {
		return 0, fmt.Errorf("no process has the id %d: %w", p, err)
	}
	return time.Duration(t.Nano()), nil
}

// Pause stops all its threads until Resume.
func (p Process) Pause() error { return p.signal(unix.SIGSTOP) }

// Resume lets it go on. It does nothing to one that is not paused.
func (p Process) Resume() error { return p.signal(unix.SIGCONT) }

func (p Process) signal(signal unix.Signal) error {
	if p <= 0 { // kill(2) would take it for a group
		return unix.ESRCH
	}
	return os.NewSyscallError("kill", unix.Kill(int(p), signal))
}

var (
	anonymousKiB = regexp.MustCompile(`RssAnon:\s+(\d+) kB`)
	writtenBytes = regexp.MustCompile(`(?m)^write_bytes: (\d+)`)
)

// number is 0 for a process that is gone or another user's, and where the kernel does not count.
func (p Process) number(file string, pattern *regexp.Regexp) (n int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p, file))
	if match := pattern.FindSubmatch(text); match != nil {
		n, _ = strconv.ParseInt(string(match[1]), 10, 64)
	}
	return n
}

// Written is the bytes that it has sent, or dirtied, on their way to storage.
func (p Process) Written() int64 { return p.number("io", writtenBytes) }

// WatchMemory samples its resident memory, without the page cache, until the
// returned function is called for the peak.
func (p Process) WatchMemory() (peak func() int64) {
	stop, result := make(chan struct{}), make(chan int64)
	sample := func() int64 { return p.number("status", anonymousKiB) << 10 }
	go func() {
		for highest := sample(); ; highest = max(highest, sample()) {
			select {
			case <-stop:
				result <- max(highest, sample())
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	return func() int64 {
		close(stop)
		return <-result
	}
}
