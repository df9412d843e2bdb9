package server

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/uring"
)

const (
	// maxLoans bounds the connections of one loop. Any more stay with their goroutines.
	maxLoans = 5000
	// ringDepth has room for a read, a write and a cancellation of each, and for the handler's operations.
	ringDepth = 16 << 10
)

// The top half of a tag says what an operation is, and the bottom half which.
const (
	// HandlerTags are those below it, which are the handler's own.
	HandlerTags = (iota + 1) << 32
	receiveTag
	sendTag
	cancelTag
	wakeTag

	indexMask = 1<<32 - 1
)

// A LoopHandler is the sessions' side of one Loop. Its methods run on the loop's thread, and must not wait.
type LoopHandler interface {
	// TryHandle is Session.Handle. It reports false, having done nothing, for a request that it leaves to that method.
	// The bytes of the request stay valid until Drained is done.
	TryHandle(s Session, request *wire.Command) bool
	// Drained follows a round of requests. If it cannot finish them without a wait, it returns what is
	// left to do. Another goroutine does that, and then the round's connections return to their own.
	Drained() (rest func())
	// Complete takes the outcome of an operation that the handler has queued on the loop's ring.
	Complete(c uring.Completion)
	// Advance does what is due. It follows the completions, and Drained.
	Advance()
	// IsDue reports whether Advance has work. Whoever makes it true from another goroutine must then call Loop.Wake.
	IsDue() bool
	// TryClose ends the handler, unless it has operations in flight.
	TryClose() bool
}

// A Loop is one thread that serves the connections that are lent to it, with one system call for a whole round of
// their reads and writes and its handler's I/O. Only Wake is for other goroutines.
type Loop struct {
	// Ring may be given operations with HandlerTags.
	Ring    *uring.Ring
	handler LoopHandler
	output  loopOutput
	// completions has room for all that the ring holds. If a round left sends behind, output might never be empty.
	completions []uring.Completion

	// slots has the active loans, and free its unused indices.
	slots []*loan
	free  []int
	// round has the loans whose reads have completed, and ended those to give back.
	round, ended []*loan

	// A write to wakeUp completes a read that the ring always has.
	wakeUp     *os.File
	wakeFD     int
	wakeBuffer [8]byte
	listening  bool

	sleeping, hasMail, closing atomic.Bool
	loans                      atomic.Int32
	mu                         sync.Mutex
	inbox, spareInbox          []letter
}

// A letter begins a loan, or asks for its end.
type letter struct {
	loan   *loan
	recall bool
}

// Loops share the connections of any number of servers.
type Loops struct {
	all     []*Loop
	next    atomic.Uint32
	running sync.WaitGroup
}

// StartLoops runs count loops until Close. It fails where the kernel lacks what they need.
func StartLoops(count int, newHandler func(*Loop) LoopHandler) (*Loops, error) {
	loops := new(Loops)
	for range count {
		l, started := new(Loop), make(chan error, 1)
		loops.running.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			err := l.open()
			started <- err
			if err == nil {
				l.handler = newHandler(l)
				l.run()
			}
		})
		if err := <-started; err != nil {
			loops.Close()
			return nil, err
		}
		loops.all = append(loops.all, l)
	}
	return loops, nil
}

// Close follows the end of all servers that use the loops.
func (loops *Loops) Close() {
	for _, l := range loops.all {
		l.closing.Store(true)
		l.post(letter{})
	}
	loops.running.Wait()
}

// Connections counts those that are with a loop now. There may be no loops.
func (loops *Loops) Connections() (count int) {
	if loops == nil {
		return 0
	}
	for _, l := range loops.all {
		count += int(l.loans.Load())
	}
	return count
}

func (loops *Loops) pick() *Loop { return loops.all[loops.next.Add(1)%uint32(len(loops.all))] }

func (l *Loop) open() (err error) {
	// A blocking descriptor stays out of Go's poller.
	if l.wakeFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	l.wakeUp = os.NewFile(uintptr(l.wakeFD), "eventfd")
	if l.Ring, err = uring.NewForThread(ringDepth); err != nil {
		return errors.Join(err, l.wakeUp.Close())
	}
	return nil
}

// admit counts a loan, unless the loop has too many.
func (l *Loop) admit() bool {
	if l.loans.Add(1) > maxLoans {
		l.loans.Add(-1)
		return false
	}
	return true
}

func (l *Loop) post(m letter) {
	l.mu.Lock()
	l.inbox = append(l.inbox, m)
	l.hasMail.Store(true)
	l.mu.Unlock()
	l.Wake()
}

// Wake ends the loop's wait, if it is in one. It does not block.
func (l *Loop) Wake() {
	if l.sleeping.CompareAndSwap(true, false) {
		l.signal()
	}
}

var one = []byte{1, 0, 0, 0, 0, 0, 0, 0}

func (l *Loop) signal() {
	_, _ = l.wakeUp.Write(one) // it fails only once the loop has ended
}

// check is for the ring's own calls. They fail only if this package misuses it, and the kernel may then still hold buffers.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (l *Loop) run() {
	for !l.closing.Load() || !l.handler.TryClose() {
		done := l.wait()
		// Responses and the next write go first, since others can work on them while this thread handles requests.
		hasReads := l.completeWrites(done)
		l.handler.Advance()
		if hasReads {
			l.submitSends()
			l.handleReads(done)
		}
		l.readMail()
		l.giveBack()
	}
	l.signal()
	check(errors.Join(l.Ring.Close(), l.wakeUp.Close()))
}

func (l *Loop) wait() []uring.Completion {
	if !l.listening {
		check(l.Ring.Read(l.wakeFD, l.wakeBuffer[:], 0, wakeTag))
		l.listening = true
	}
	pending := l.Ring.Pending()
	l.completions = slices.Grow(l.completions[:0], pending)[:pending]
	// Either this thread sees the new work, or whoever brings it sees the thread asleep.
	l.sleeping.Store(true)
	atLeast := 1
	if l.hasMail.Load() || l.handler.IsDue() {
		atLeast = 0
	}
	n, err := l.Ring.Wait(l.completions, atLeast)
	check(err)
	l.sleeping.Store(false)
	l.output.unsubmitted = false
	return l.completions[:n]
}

// completeWrites takes all completions but the reads of sockets, and reports whether there are any of those.
func (l *Loop) completeWrites(done []uring.Completion) (hasReads bool) {
	for _, c := range done {
		switch c.Tag &^ indexMask {
		case receiveTag:
			hasReads = true
		case sendTag:
			l.output.complete(c)
		case wakeTag:
			l.listening = false
		case cancelTag:
		default:
			l.handler.Complete(c)
		}
	}
	return hasReads
}

func (l *Loop) handleReads(done []uring.Completion) {
	now := Uptime()
	for _, c := range done {
		if c.Tag&^indexMask == receiveTag {
			loan := l.slots[c.Tag&indexMask]
			loan.take(c, l.handler, now)
			l.round = append(l.round, loan)
		}
	}
	rest := l.handler.Drained()
	l.handler.Advance()
	if rest != nil {
		l.finishElsewhere(rest)
	} else {
		for _, loan := range l.round {
			if loan.prepareRead() {
				l.receive(loan)
			} else {
				l.ended = append(l.ended, loan)
			}
		}
	}
	clear(l.round)
	l.round = l.round[:0]
}

// finishElsewhere is the backpressure: the round's connections are not read until rest has returned.
func (l *Loop) finishElsewhere(rest func()) {
	waiting := slices.Clone(l.round)
	for _, loan := range waiting {
		if !loan.ending {
			loan.endWithWork()
		}
		loan.addScore(-maxScore)
		l.remove(loan)
	}
	go func() {
		rest()
		for _, loan := range waiting {
			loan.returned <- struct{}{}
		}
	}()
}

func (l *Loop) receive(loan *loan) {
	loan.conn.socket.buffers.BeforeRead()
	var err error
	loan.receive, err = l.Ring.Recv(loan.fd, loan.space, receiveTag|uint64(loan.slot))
	check(err)
	loan.receiving, loan.space = true, nil
}

func (l *Loop) readMail() {
	if !l.hasMail.Load() {
		return
	}
	l.mu.Lock()
	letters := l.inbox
	l.inbox = l.spareInbox[:0]
	l.hasMail.Store(false)
	l.mu.Unlock()
	for _, m := range letters {
		switch loan := m.loan; {
		case loan == nil:
		case !m.recall:
			l.add(loan)
		case loan.active && loan.receiving: // otherwise it is on its way back
			loan.ending = true
			check(l.Ring.Cancel(loan.receive, cancelTag))
		}
	}
	clear(letters)
	l.spareInbox = letters
}

func (l *Loop) add(loan *loan) {
	if len(l.free) == 0 {
		l.free, l.slots = append(l.free, len(l.slots)), append(l.slots, nil)
	}
	loan.slot, l.free = l.free[len(l.free)-1], l.free[:len(l.free)-1]
	l.slots[loan.slot], loan.active, loan.ending = loan, true, false
	l.receive(loan)
}

// remove comes before a loan is given back. The kernel must have seen its last send by then, since the descriptor may be closed.
func (l *Loop) remove(loan *loan) {
	l.submitSends()
	l.slots[loan.slot], loan.active, loan.space = nil, false, nil
	l.free = append(l.free, loan.slot)
	l.loans.Add(-1)
}

func (l *Loop) giveBack() {
	for _, loan := range l.ended {
		l.remove(loan)
		loan.returned <- struct{}{}
	}
	clear(l.ended)
	l.ended = l.ended[:0]
}
