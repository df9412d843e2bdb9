package flush

import (
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A Lane lets an event loop write the log itself, so that no goroutine has to be woken between an append and its
// acknowledgement. None of its methods waits for the disk: a write that needs more than a submission is left to the
// pipeline's workers. A Lane is for one goroutine, which must not drop it while it IsBusy.
//
// After Reserve or Complete, the owner calls Start and then Apply. It does best to let the device begin in between.
type Lane struct {
	pipeline *Pipeline
	submit   func(op disk.Op, tag int) error
	// writes has those in flight, by their tags.
	writes [maxInFlight]*write
	// passive is set if all writes are the workers', as when they gather, compress or have one append each.
	passive bool
	// owesStart says that the workers rely on this lane to look for the next write.
	owesStart bool
}

// NewLane returns a lane that hands its operations to submit. The result of each must come back through Complete.
// If submit is nil, the lane only reserves.
func (p *Pipeline) NewLane(submit func(op disk.Op, tag int) error) *Lane {
	config := &p.writer.config
	return &Lane{pipeline: p, submit: submit, passive: submit == nil || config.CommitWait > 0 || config.Mode == Each || compressorCount(p.log.Compression) > 0}
}

// Reserve is Pipeline.Reserve that never waits. If it reports false it has not reserved, and that method will wait or say why.
func (l *Lane) Reserve(size int, class Class, order func(end int64) error) (Reservation, bool) {
	r, _, _ := l.pipeline.batcher.reserveNow(size, class, order, l.passive)
	l.owesStart = !l.passive
	return r, r.batch != nil
}

// Start submits the next write, if one can begin. It reports whether it has.
func (l *Lane) Start() bool {
	if !l.owesStart {
		return false
	}
	l.owesStart = false
	p, tag := l.pipeline, slices.Index(l.writes[:], nil)
	if tag < 0 {
		return false
	}
	next, left := l.tryStart()
	// The workers get a batch that waits for no write, or that could join the new one in flight. They must also see the end.
	if next == nil && left.waiting && !left.blocked || next != nil && left.closed && !next.Exclusive || left.stopped {
		p.batcher.work.Raise()
	}
	if next == nil {
		return false
	}
	l.writes[tag] = next
	l.attempt(tag)
	return true
}

func (l *Lane) tryStart() (*write, backlog) {
	p, w := l.pipeline, l.pipeline.writer
	if !w.startMu.TryLock() {
		return nil, backlog{waiting: true}
	}
	defer w.startMu.Unlock()
	if p.lanesClosed || p.Err() != nil {
		return nil, backlog{waiting: true}
	}
	next, left, err := w.start(false)
	p.fail(err)
	if next != nil {
		p.laneWrites.Add(1)
	}
	return next, left
}

func (l *Lane) attempt(tag int) {
	if err := l.submit(l.writes[tag].Op, tag); err != nil {
		l.end(tag, err)
	}
}

// Complete takes the result of an operation.
func (l *Lane) Complete(r disk.Result) {
	if again, err := l.writes[r.Tag].Op.Record(r); again {
		l.attempt(r.Tag)
	} else {
		l.end(r.Tag, err)
	}
}

func (l *Lane) end(tag int, err error) {
	p := l.pipeline
	if err == nil {
		p.writer.complete(l.writes[tag])
	}
	p.fail(err)
	l.writes[tag], l.owesStart = nil, true
	p.laneWrites.Done()
}

// HasWritten reports whether Apply has anything to do.
func (l *Lane) HasWritten() bool { return l.pipeline.writer.inFlight.hasWritten() }

// Apply shows the sink what is written, which in a durable mode commits it.
func (l *Lane) Apply() {
	if l.pipeline.writer.apply() {
		l.pipeline.batcher.work.Raise() // a worker must time the empty batch
	}
}

// IsBusy reports whether the lane has writes in flight.
func (l *Lane) IsBusy() bool { return l.writes != [maxInFlight]*write{} }
