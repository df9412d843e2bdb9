package uring

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// MaxThreadDepth is MaxDepth for a ring from NewForThread.
const MaxThreadDepth = 32768

// threadQueueSize is how many operations such a ring queues before it submits them unasked.
const threadQueueSize = 128

// NewForThread is New for an event loop: a goroutine that has called runtime.LockOSThread, and alone uses
// the ring until it closes it. The kernel then finishes operations during Wait, in batches, and does not
// interrupt the thread for each. It needs Linux 6.1 or later.
func NewForThread(depth int) (*Ring, error) {
	if depth < 1 || depth > MaxThreadDepth {
		return nil, fmt.Errorf("uring: depth %d is not between 1 and %d", depth, MaxThreadDepth)
	}
	const flags = setupCompletionCount | setupSubmitAll | setupSingleIssuer | setupDeferTaskRun
	r, err := setUp(depth, min(depth, threadQueueSize), setupParams{cqEntries: uint32(depth), flags: flags})
	if errors.Is(err, unix.EINVAL) {
		return nil, fmt.Errorf("%w: the kernel is older than Linux 6.1", ErrUnavailable)
	}
	return r, err
}

// A Receive names an operation of Recv, until Wait has returned its completion.
type Receive uint32

// Recv queues a read from a socket. It completes once any bytes have come, or with none at the end of the stream.
// Close would wait for it, so it may have to be cancelled first. The ring must be from NewForThread.
func (r *Ring) Recv(fd int, buf []byte, tag uint64) (Receive, error) {
	// The last read has usually emptied the socket, so the kernel is told not to try before it is readable.
	id, err := r.queue(submission{opcode: opRecv, fd: int32(fd), priority: recvPollFirst}, buf, tag)
	return Receive(id), err
}

// Cancel queues the end of a Recv. That then completes with ECANCELED, unless its bytes came first.
// The cancellation has a completion of its own.
func (r *Ring) Cancel(op Receive, tag uint64) error {
	_, err := r.queue(submission{opcode: opCancel, address: uint64(op)}, nil, tag)
	return err
}

// Send queues a write to a socket that does not wait for room: it is short, or fails with EAGAIN.
// It is done by the time that it has been submitted. The ring must be from NewForThread.
func (r *Ring) Send(fd int, buf []byte, tag uint64) error {
	_, err := r.queue(submission{opcode: opSend, fd: int32(fd), flags: unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL}, buf, tag)
	return err
}
