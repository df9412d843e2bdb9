package harness

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// MustRun ends the test, with the command's output, if the command fails.
func MustRun(t testing.TB, command *exec.Cmd) {
	t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

// StartUntilCleanup starts a process that ends with the test, and returns what kills it sooner.
func StartUntilCleanup(t testing.TB, command *exec.Cmd) (kill func()) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, command.Start())
	kill = sync.OnceFunc(func() {
		_ = command.Process.Kill() // fails only if it is gone
		_ = command.Wait()         // says that it was killed
	})
	t.Cleanup(kill)
	return kill
}

// Isolate gives the test's goroutine, and the processes that it starts, a network with loopback alone. It needs root.
func Isolate(t testing.TB) {
	runtime.LockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	Must(t, err)
	// The thread must not end with the test: Pdeathsig would kill the servers that other tests have started on it.
	t.Cleanup(func() {
		Must(t, errors.Join(unix.Setns(int(own.Fd()), unix.CLONE_NEWNET), own.Close()))
		runtime.UnlockOSThread()
	})
	Must(t, unix.Unshare(unix.CLONE_NEWNET))
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	Must(t, err)
	device, err := unix.NewIfreq("lo")
	Must(t, err)
	device.SetUint16(unix.IFF_UP)
	Must(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, device))
	Must(t, unix.Close(fd))
}
