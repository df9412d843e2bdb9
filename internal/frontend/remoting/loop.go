package remoting

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/uring"
)

const (
	// maxLoops is enough for the log's one apply path to be the limit.
	maxLoops = 8
	// tickInterval is how often a loop looks for receipts that are slow, and leaves them to goroutines, which can time them out.
	tickInterval = 50 * time.Millisecond
	// maxKeptSends bounds the buffers that a loop keeps for its sends between rounds, since no connection's budget covers them.
	maxKeptSends = 4 << 20
)

// startLoops returns nil if none are wanted, or the kernel is too old for them.
func (f *frontEnd) startLoops() *server.Loops {
	count := f.Loops
	if count == 0 {
		if !f.broker.UsesRing() {
			return nil
		}
		// The other half of the processors is for consumers, the background and the kernel.
		count = min(max(runtime.GOMAXPROCS(0)/2, 1), maxLoops)
	}
	loops, err := server.StartLoops(count, f.newLoopHandler)
	if err != nil {
		f.Server.Logger.Info("sockets do not use io_uring", "cause", err)
	}
	return loops
}

// A loopHandler takes ordinary sends on a server.Loop, writes the log on the loop's ring, and acknowledges them.
// So one thread, and no other, has to wake for a send. It implements server.LoopHandler.
type loopHandler struct {
	*frontEnd
	loop *server.Loop
	lane *flush.Lane

	sends *sendList
	// arrived is when the first of the sends came.
	arrived time.Duration

	waiting []waitingAcks
	counter requestCounter
	// watcher waits for the earliest receipt among them. It and the ticker set due.
	watcher  wait.Watcher
	watching bool
	ticker   *time.Timer
	ticking  atomic.Bool
	ticks    atomic.Int64
	due      atomic.Bool
}

// waitingAcks is a connection whose receipts the loop waits for.
type waitingAcks struct {
	acks  *acks
	first broker.Receipt
	// since is the count of ticks when it last had a response.
	since int64
}

func (f *frontEnd) newLoopHandler(loop *server.Loop) server.LoopHandler {
	h := &loopHandler{frontEnd: f, loop: loop, sends: f.newSendList(), counter: requestCounter{frontEnd: f}}
	var submit func(disk.Op, int) error
	if f.broker.UsesRing() {
		submit = func(op disk.Op, tag int) error { return op.QueueOn(loop.Ring, uint64(tag)) }
	}
	h.lane = f.broker.NewLane(submit)
	h.watcher.Wake = func(error) { h.wake() }
	h.ticker = time.AfterFunc(time.Hour, func() {
		h.ticks.Add(1)
		h.ticking.Store(false)
		h.wake()
	})
	return h
}

func (h *loopHandler) wake() {
	h.due.Store(true)
	h.loop.Wake()
}

func (h *loopHandler) TryHandle(of server.Session, command *wire.Command) bool {
	s := of.(*session)
	if h.tryAdd(s, command) {
		return true
	}
	s.deadline.due() // Its time runs from now, since it may have to wait for the sends of other connections.
	return false
}

func (h *loopHandler) tryAdd(s *session, command *wire.Command) bool {
	if h.sends.core.IsFull() {
		if !h.trySubmit() {
			return false
		}
		h.startWrite()
	}
	if !wire.IsSend(command.Code) || s.hasTooManyAcks {
		return false
	}
	if h.sends.isEmpty() {
		h.arrived = server.Uptime()
	}
	if s.prefersGoroutine(h.arrived) {
		return false
	}
	user, err := s.verifier.Verify(command)
	return err == nil && h.sends.add(s, user, command)
}

func (h *loopHandler) trySubmit() bool {
	if !h.sends.core.TrySubmit(h.lane) {
		return false
	}
	h.sends.respond(h.arrived, h.dueTime(), h)
	return true
}

func (h *loopHandler) dueTime() time.Time {
	return server.TimeAt(h.arrived + h.settings.StoreTimeout)
}

// startWrite lets the device begin at once, because the loop has more to do before its next wait.
func (h *loopHandler) startWrite() {
	if h.lane.Start() {
		h.loop.Submit()
	}
}

func (h *loopHandler) Drained() (rest func()) {
	if h.sends.isEmpty() || h.trySubmit() {
		if h.sends.memory() > maxKeptSends {
			h.sends = h.newSendList()
		}
		return nil
	}
	sends, arrived, due := h.sends, h.arrived, h.dueTime()
	h.sends = h.newSendList()
	return func() {
		ctx, cancel := context.WithDeadline(context.Background(), due)
		defer cancel()
		sends.core.Submit(ctx)
		sends.respond(arrived, due, nil)
	}
}

func (h *loopHandler) Complete(c uring.Completion) {
	h.lane.Complete(disk.Result{Tag: int(c.Tag), N: c.N, Err: c.Err})
}

func (h *loopHandler) Advance() {
	if h.lane.HasWritten() {
		h.startWrite()
		h.lane.Apply()
	} else {
		h.lane.Start()
	}
	if h.due.Load() {
		h.due.Store(false)
		h.acknowledge()
	}
}

func (h *loopHandler) IsDue() bool { return h.due.Load() }

func (h *loopHandler) TryClose() bool {
	if h.lane.IsBusy() {
		return false
	}
	h.ticker.Stop()
	h.broker.StopNotifying(&h.watcher)
	return true
}

// lookAfter has the loop wait for the receipts of a session that has just sent. It needs the lock of its acks.
func (h *loopHandler) lookAfter(s *session) {
	a := &s.acks
	s.peer.activity.Add(1)
	s.hasTooManyAcks = len(a.frames) > maxAckBytes
	if len(a.pending) == 0 || a.waiter == byGoroutineAlone {
		return
	}
	a.waiter = byLoop
	if !a.listed {
		a.listed = true
		h.waiting = append(h.waiting, waitingAcks{a, a.pending[0].receipt, h.ticks.Load()})
		if !h.watching {
			h.watch(a.pending[0].receipt)
		}
	}
}

func (h *loopHandler) watch(earliest broker.Receipt) {
	h.watching = true
	if !h.broker.Notify(&h.watcher, earliest) {
		// If the store has failed instead, the next ticks leave the receipts to the goroutines.
		if done, _ := h.broker.Poll(earliest); done {
			h.due.Store(true)
		}
	}
	if !h.ticking.Load() {
		h.ticking.Store(true)
		h.ticker.Reset(tickInterval)
	}
}

// acknowledge sends the responses whose receipts are complete.
func (h *loopHandler) acknowledge() {
	ticks, kept, responses := h.ticks.Load(), h.waiting[:0], 0
	var earliest broker.Receipt
	for _, w := range h.waiting {
		if done, _ := h.broker.Poll(w.first); done || ticks-w.since > 1 {
			sent, waits := h.acknowledgeOne(&w, ticks)
			responses += sent
			if !waits {
				continue
			}
		}
		if len(kept) == 0 || w.first.Before(earliest) {
			earliest = w.first
		}
		kept = append(kept, w)
	}
	clear(h.waiting[len(kept):])
	h.waiting, h.watching = kept, false
	if responses > 0 {
		h.counter.flush()
		h.meters.AwaitingCommit.Add(-int64(responses))
	}
	if len(kept) > 0 {
		h.watch(earliest)
	}
}

// acknowledgeOne reports whether the loop still waits for the connection's receipts.
func (h *loopHandler) acknowledgeOne(w *waitingAcks, ticks int64) (responses int, waits bool) {
	a := w.acks
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listed = false
	if a.waiter != byLoop {
		return 0, false
	}
	// The goroutine may have taken earlier responses, which must leave first.
	var buffer []byte
	canSend := !a.writing
	if canSend {
		buffer, canSend = h.loop.BeginSend(a.conn)
	}
	if !canSend {
		a.wakeGoroutine(byGoroutine)
		return 0, false
	}
	buffer, responses = a.takeSucceeded(buffer, &h.counter)
	h.loop.EndSend(a.conn, buffer)
	if len(a.pending) == 0 {
		return responses, false
	}
	if responses > 0 {
		w.since = ticks
	}
	w.first = a.pending[0].receipt
	if _, err := h.broker.Poll(w.first); err != nil || ticks-w.since > 1 {
		a.wakeGoroutine(byGoroutineAlone)
		return responses, false
	}
	a.listed = true
	return responses, true
}
