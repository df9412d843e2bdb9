package uring

import (
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestCausesAreNamed(t *testing.T) {
	for _, c := range []struct {
		host  host
		errno syscall.Errno
		want  string
	}{
		{host{disabled: "2", seccomp: true}, unix.EPERM, "kernel.io_uring_disabled is 2"},
		{host{disabled: "0", seccomp: true}, unix.EPERM, "seccomp"},
		{host{seccomp: true}, unix.ENOSYS, "seccomp"},
		{host{}, unix.ENOSYS, "CONFIG_IO_URING"},
		{host{}, unix.EACCES, "SELinux"},
		{host{lockedMemory: 64 << 10}, unix.ENOMEM, "locked-memory limit of 64 KiB"},
		{host{lockedMemory: unix.RLIM_INFINITY}, unix.ENOMEM, "refused"},
	} {
		if got := c.host.explain(c.errno); !strings.Contains(got, c.want) {
			t.Errorf("%+v with %v: %q does not mention %q", c.host, c.errno, got, c.want)
		}
	}
}

func TestStructuresHaveTheKernelsSizes(t *testing.T) {
	if got := [...]uintptr{unsafe.Sizeof(setupParams{}), unsafe.Sizeof(submission{}), unsafe.Sizeof(completion{})}; got != [...]uintptr{120, 64, 16} {
		t.Errorf("got %v", got)
	}
}
