package uring

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrUnavailable means that this host does not let the process use io_uring.
var ErrUnavailable = errors.New("io_uring is unavailable")

// host holds the facts that tell one cause of a failed setup from another.
type host struct {
	disabled     string // kernel.io_uring_disabled; empty before Linux 6.6
	seccomp      bool
	lockedMemory uint64
}

func unavailable(errno syscall.Errno) error {
	// Each fact is only a hint, so one that cannot be read stays at its zero value.
	disabled, _ := os.ReadFile("/proc/sys/kernel/io_uring_disabled")
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
	facts := host{
		disabled:     strings.TrimSpace(string(disabled)),
		seccomp:      mode == unix.SECCOMP_MODE_FILTER,
		lockedMemory: limit.Cur,
	}
	return fmt.Errorf("%w: %s (%w)", ErrUnavailable, facts.explain(errno), errno)
}

func (h host) explain(errno syscall.Errno) string {
	denied := errno == unix.EPERM || errno == unix.EACCES
	switch {
	case denied && (h.disabled == "1" || h.disabled == "2"):
		return "the sysctl kernel.io_uring_disabled is " + h.disabled + "; set it to 0"
	case (denied || errno == unix.ENOSYS) && h.seccomp:
		return "a seccomp filter denies it, as Docker's default profile does; allow io_uring_setup and io_uring_enter"
	case denied:
		return "a security policy denies it; check SELinux or AppArmor"
	case errno == unix.ENOSYS:
		return "the kernel was built without it; use Linux 5.6 or later with CONFIG_IO_URING"
	case (errno == unix.ENOMEM || errno == unix.EAGAIN) && h.lockedMemory != unix.RLIM_INFINITY:
		return fmt.Sprintf("the locked-memory limit of %d KiB is used up; raise it with ulimit -l or LimitMEMLOCK", h.lockedMemory>>10)
	default:
		return "the kernel refused to set up a ring"
	}
}
