package uring_test

import (
	"errors"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/uring"
)

// setUpThread returns a ring for the test's goroutine, and both ends of a connection.
func setUpThread(t *testing.T, depth int) (ring *uring.Ring, near, far int) {
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	ring, err := uring.NewForThread(depth)
	if errors.Is(err, uring.ErrUnavailable) {
		harness.Lacks(t, err)
	}
	must(t, err)
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() {
		// Closing the far end first ends any Recv that the ring would wait for.
		must(t, errors.Join(unix.Close(ends[1]), ring.Close(), unix.Close(ends[0])))
	})
	return ring, ends[0], ends[1]
}

// completesWith waits for all operations, whose tags must count from 0.
func completesWith(t *testing.T, ring *uring.Ring, want ...uring.Completion) {
	t.Helper()
	got := make([]uring.Completion, ring.Pending())
	for _, c := range waitForAll(t, ring) {
		got[c.Tag] = c
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func recv(t *testing.T, ring *uring.Ring, fd int, buffer []byte) uring.Receive {
	op, err := ring.Recv(fd, buffer, 0)
	must(t, err)
	return op
}

func TestRecvWaitsForBytesOrTheEnd(t *testing.T) {
	ring, near, far := setUpThread(t, 2)
	buffer := make([]byte, 10)
	recv(t, ring, near, buffer)
	if n, err := ring.Wait(make([]uring.Completion, 1), 0); n != 0 || err != nil {
		t.Fatalf("an empty socket gave %d completions, %v", n, err)
	}
	must(t, ring.Send(far, []byte("abc"), 1))
	completesWith(t, ring, uring.Completion{N: 3}, uring.Completion{Tag: 1, N: 3})
	if string(buffer[:3]) != "abc" {
		t.Errorf("got %q", buffer)
	}
	recv(t, ring, near, buffer)
	must(t, unix.Shutdown(far, unix.SHUT_WR))
	completesWith(t, ring, uring.Completion{})
}

func TestAWaitThatDoesNotBlockStillFinishesARecv(t *testing.T) {
	ring, near, far := setUpThread(t, 1)
	recv(t, ring, near, make([]byte, 10))
	must(t, ring.Submit())
	_, err := unix.Write(far, []byte("abc"))
	must(t, err)
	out := make([]uring.Completion, 1)
	if n, err := ring.Wait(out, 0); n != 1 || err != nil || out[0].N != 3 {
		t.Errorf("got %+v, %v", out[:n], err)
	}
}

func TestACancelledRecvTakesNoBytes(t *testing.T) {
	ring, near, far := setUpThread(t, 2)
	buffer := make([]byte, 10)
	must(t, ring.Cancel(recv(t, ring, near, buffer), 1))
	completesWith(t, ring, uring.Completion{Err: syscall.ECANCELED}, uring.Completion{Tag: 1})
	must(t, ring.Send(far, []byte("abc"), 1))
	recv(t, ring, near, buffer)
	completesWith(t, ring, uring.Completion{N: 3}, uring.Completion{Tag: 1, N: 3})
}

func TestSendNeverWaits(t *testing.T) {
	ring, near, far := setUpThread(t, 1)
	must(t, unix.SetsockoptInt(near, unix.SOL_SOCKET, unix.SO_SNDBUF, 16<<10))
	large := make([]byte, 1<<20)
	must(t, ring.Send(near, large, 0))
	if c := waitForAll(t, ring)[0]; c.Err != nil || c.N == 0 || c.N == len(large) {
		t.Fatalf("a send that does not fit gave %+v", c)
	}
	must(t, ring.Send(near, large, 0))
	completesWith(t, ring, uring.Completion{Err: syscall.EAGAIN})
	must(t, unix.Shutdown(far, unix.SHUT_RD))
	must(t, ring.Send(near, large, 0))
	completesWith(t, ring, uring.Completion{Err: syscall.EPIPE})
}

func TestMoreOperationsThanTheSubmissionRingHoldsKeepTheirOrder(t *testing.T) {
	const depth = 200
	ring, near, far := setUpThread(t, depth)
	must(t, unix.SetsockoptInt(near, unix.SOL_SOCKET, unix.SO_SNDBUF, 1<<20)) // Each send takes a packet's overhead.
	sent, want := make([]byte, depth), make([]uring.Completion, depth)
	for i := range sent {
		sent[i], want[i] = byte(i), uring.Completion{Tag: uint64(i), N: 1}
		must(t, ring.Send(near, sent[i:i+1], uint64(i)))
	}
	if err := ring.Send(near, sent, 0); !errors.Is(err, uring.ErrFull) {
		t.Fatalf("a full ring returned %v", err)
	}
	completesWith(t, ring, want...)
	got := make([]byte, 2*depth)
	n, err := unix.Read(far, got)
	must(t, err)
	if !slices.Equal(got[:n], sent) {
		t.Errorf("got %v", got[:n])
	}
}

func TestBadThreadDepth(t *testing.T) {
	for _, depth := range []int{0, -1, uring.MaxThreadDepth + 1} {
		if _, err := uring.NewForThread(depth); err == nil {
			t.Errorf("a depth of %d was accepted", depth)
		}
	}
}
