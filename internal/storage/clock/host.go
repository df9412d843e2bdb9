package clock

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Host is a machine's clocks.
type Host interface {
	// Now returns the Unix time, and a monotonic time that may stand still in a suspend.
	Now() (wall, monotonic time.Duration)
	// Uptime is monotonic, includes suspends, and is shared by the processes with one BootID.
	Uptime() time.Duration
	// BootID is empty if it is unknown.
	BootID() string
}

// System is this machine.
var System Host = system{}

type system struct{}

var processStart = time.Now()

func (system) Now() (wall, monotonic time.Duration) {
	now := time.Now()
	return time.Duration(now.UnixNano()), now.Sub(processStart)
}

func (system) Uptime() time.Duration {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // Linux has had this clock since 2.6.39
	return time.Duration(uptime.Nano())
}

func (system) BootID() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	// A time namespace shifts the uptime. Kernels without them lack the file.
	shift, _ := os.ReadFile("/proc/self/timens_offsets")
	return string(id) + string(shift)
}
