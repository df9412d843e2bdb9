package store

import (
	"context"
	"errors"
	"unsafe"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A list is full at these sizes. A longer one would save no more, and its messages would leave the CPU's cache before they are copied.
const maxListSize, maxListLength = 128 << 10, 256

// An AppendList gathers appends to any queues, which then take the log's lock once, for one
// reservation. It refers to their messages until Reset. It is for one goroutine at a time.
type AppendList struct {
	appender *appender
	appends  []outgoing
	size     int
	// outcomes has one for all appends, or else one for each.
	outcomes []outcome
}

type outcome struct {
	end int64
	err error
}

// NewAppendList returns an empty list.
func (s *Store) NewAppendList() AppendList { return AppendList{appender: s.appender} }

// IsFull reports whether the list should be submitted before it gets more.
func (l *AppendList) IsFull() bool { return l.size >= maxListSize || len(l.appends) >= maxListLength }

// Add is Queue.Submit, put off. It reports false for an append that is not valid, or needs a reservation of its own.
func (l *AppendList) Add(q *Queue, messages []record.Message) bool {
	a := l.appender
	l.appends = append(l.appends, outgoing{})
	o := &l.appends[len(l.appends)-1]
	o.queue, o.kind, o.messages, o.size = q, kindMessage, messages, framesSize(q, kindMessage, messages)
	if a.options.Flush == flush.Each || l.size+o.size > a.pipeline.MaxAppend() || a.check(o) != nil {
		*o = outgoing{}
		l.appends = l.appends[:len(l.appends)-1]
		return false
	}
	l.size += o.size
	return true
}

// Submit submits the appends, and waits only for room in the write buffer. Each then has its Outcome.
func (l *AppendList) Submit(ctx context.Context) {
	l.submit(ctx, l.appends)
	// A deleted topic must not fail the appends to other topics.
	if errors.Is(l.outcomes[0].err, ErrNotFound) {
		l.outcomes = l.outcomes[:0]
		for i := range l.appends {
			l.submit(ctx, l.appends[i:i+1])
		}
	}
}

func (l *AppendList) submit(ctx context.Context, some []outgoing) {
	var receipt Receipt
	err := l.appender.checkpointer.awaitRoom(ctx)
	if err == nil {
		receipt, err = l.appender.append(ctx, priorityMessage, some, nil)
	}
	l.outcomes = append(l.outcomes, outcome{receipt.end, err})
}

// TrySubmit is Submit for the owner of a lane. It does nothing and reports false if that would wait, or if any append would fail.
func (l *AppendList) TrySubmit(lane *flush.Lane) bool {
	a := l.appender
	if a.checkpointer.derived.mayBeOverloaded.Load() {
		return false
	}
	now := a.clock.nowMillis()
	reservation, ok := lane.Reserve(l.size, flush.Message, func(int64) error { return a.assign(l.appends, now) })
	if ok {
		l.outcomes = append(l.outcomes, outcome{end: a.fill(reservation, l.appends, nil).end})
	}
	return ok
}

// Outcome returns what Queue.Submit would have for the ith append.
func (l *AppendList) Outcome(i int) (Receipt, error) {
	o, at := &l.outcomes[min(i, len(l.outcomes)-1)], &l.appends[i].position
	return Receipt{QueueOffset: at.QueueOffset, LogOffset: at.LogOffset, end: o.end}, o.err
}

// Reset empties the list.
func (l *AppendList) Reset() {
	clear(l.appends)
	l.appends, l.outcomes, l.size = l.appends[:0], l.outcomes[:0], 0
}

// Memory is the size of the list's buffer.
func (l *AppendList) Memory() int { return cap(l.appends) * int(unsafe.Sizeof(outgoing{})) }
