package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// A pending message is in the log but in no queue: a timer until it is due, a half
// message until its transaction is decided. Its handle is the log offset that it
// first had. It is released into its queue as an ordinary message that names that handle,
// and that also ends a transaction. A timer is ended by a delivered watermark in the
// same reservation as its release, so a crash keeps both or neither.
//
// Pending messages outlive retention. Before their segment expires, the retention
// loop relocates them: it copies them to the log's end under the same handles.
//
// A recall names a timer's latest copy, which is then neither released nor relocated.
// The recall follows that copy in the log and cannot expire before it, so no snapshot repeats it.

const (
	// releaseMargin is the most that a pending message's reservation can grow by at its release.
	releaseMargin = 512
	// maxMoveSize and maxMoveCount bound one reservation of pending messages that are released or relocated.
	maxMoveSize, maxMoveCount = 1 << 20, 1024
)

// pendingMover reads pending messages and appends them again. Timers and Transactions share it.
type pendingMover struct {
	*core
	damage   *damageTracker
	catalog  *catalogTable
	clock    *storeClock
	appender *appender
	reader   *Reader
}

// A pendingMessage has been read back from the log.
type pendingMessage struct {
	queue  *Queue
	record record.Record
	trailer
	// message is an array, so that an outgoing can refer to it without an allocation.
	message [1]record.Message
}

// release returns the ordinary message that enters the queue.
func (p *pendingMessage) release() outgoing {
	p.message[0].Settles = p.handle
	p.message[0].DropSpent()
	return newOutgoing(p.queue, kindMessage, p.message[:], trailer{})
}

// enterToAppend admits a call that reads pending messages and appends. If it succeeds, the caller must call leave.
func (m *pendingMover) enterToAppend(ctx context.Context) error {
	if err := m.appender.checkpointer.awaitRoom(ctx); err != nil {
		return err
	}
	return m.enter()
}

// fit returns the first of the entries that go in one reservation, which is at least one.
func (m *pendingMover) fit(entries []timerindex.Entry) []timerindex.Entry {
	count, room := 0, int64(min(m.pipeline.MaxAppend(), maxMoveSize)-releaseMargin)
	for _, e := range entries[:min(len(entries), maxMoveCount)] {
		room -= frameBytes(e)
		if room < 0 {
			break
		}
		count++
	}
	return entries[:max(count, 1)]
}

// load reads the entries' messages, which are views of out. It leaves out those of deleted topics, and those that are lost.
func (m *pendingMover) load(entries []timerindex.Entry, kind segment.Kind, out *Records) ([]pendingMessage, error) {
	out.Release()
	if err := m.damage.checkDerived(backgroundTimeout); err != nil {
		return nil, err
	}
	for _, e := range entries {
		out.want(e.LogOffset, int(e.Size))
	}
	byOffset := func(slot segment.Slot, offset int64) int { return cmp.Compare(slot.Offset, offset) }
	slices.SortFunc(out.slots, func(a, b segment.Slot) int { return byOffset(a, b.Offset) })
	if err := m.reader.fetchRepaired(out); err != nil {
		return nil, err
	}
	loaded := make([]pendingMessage, 0, len(entries))
	for _, e := range entries {
		t := m.catalog.topicByID(e.Topic)
		if t == nil || t.Err() != nil {
			continue
		}
		i, _ := slices.BinarySearchFunc(out.slots, e.LogOffset-segment.FrameHeaderSize, byOffset)
		slot := &out.slots[i]
		if slot.Frame == nil || slot.Frame.Kind() != kind {
			m.damage.report(rangeOf(slot))
			m.logger.Error("a pending message was lost to damage", "topic", t.name, "log_offset", e.Handle)
			continue
		}
		r, trailer := splitPending(slot.Frame)
		loaded = append(loaded, pendingMessage{t.Queues()[r.QueueID()], r, trailer, [1]record.Message{r.Message()}})
	}
	return loaded, nil
}

// relocateAll takes entries in log order. It holds the lock for one reservation at a time, so that releases can come in between.
func (m *pendingMover) relocateAll(entries []timerindex.Entry, kind segment.Kind, lock *wait.SlowLock, isPending func(timerindex.Entry) bool) error {
	for len(entries) > 0 {
		some := m.fit(entries)
		lock.Lock()
		err := m.relocateSome(slices.DeleteFunc(slices.Clone(some), func(e timerindex.Entry) bool { return !isPending(e) }), kind)
		lock.Unlock()
		if err == nil {
			entries = entries[len(some):]
		} else if !errors.Is(err, ErrNotFound) { // a topic was deleted meanwhile
			return err
		}
	}
	return m.background.Err()
}

// relocateSome returns once the copies have been applied.
func (m *pendingMover) relocateSome(entries []timerindex.Entry, kind segment.Kind) (err error) {
	wanted := entries
	if kind == kindTimer {
		if wanted, err = m.reader.timers.withoutRecalled(entries); err != nil {
			return err
		}
	}
	var out Records
	defer out.Release()
	loaded, err := m.load(wanted, kind, &out)
	if err != nil {
		return err
	}
	now, copies := m.clock.nowMillis(), make([]outgoing, len(loaded))
	for i := range loaded {
		p := &loaded[i]
		copies[i] = newOutgoing(p.queue, kind, p.message[:], trailer{p.handle, p.correctedDue(now)})
	}
	var watermark *control
	if kind == kindTimer && len(entries) > 0 {
		// The originals end in the same reservation, so no crash leaves two of one timer.
		watermark = new(deliveredFrame(timerindex.Watermark{Below: entries[len(entries)-1].LogOffset + 1, Through: timerindex.Last}, nil))
	} else if len(copies) == 0 {
		return nil
	}
	receipt, err := m.appender.append(context.Background(), priorityEmergency, copies, watermark)
	if err != nil {
		return err
	}
	return m.pipeline.Committer.AwaitApplied(receipt.end)
}

// correctedDue starts a delay again if it was counted from a store time that is in the future. It leaves
// a relocated copy alone, whose store time is not the start of its delay, and so it does an absolute time of delivery.
func (p *pendingMessage) correctedDue(now int64) int64 {
	r := p.record
	isAbsolute := string(r.Properties().Get(record.PropertyDeliverTime)) == strconv.FormatInt(p.due, 10)
	if r.StoreTime() <= now+toleranceMillis || p.handle != r.LogOffset() || isAbsolute {
		return p.due
	}
	return now + max(p.due-r.StoreTime(), 0)
}
