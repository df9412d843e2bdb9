package flush

import (
	"slices"
	"time"

	"github.com/uringmq/uringmq/segment"
)

// witnessDelay is how long the log idles before an empty batch records that
// the last one is durable. Until then, damage to it would look like a torn write.
const witnessDelay = 100 * time.Millisecond

// A write is the batches that go to the device together.
type write struct {
	batches []*batch
	size    int
}

func (p *Pipeline) runWriter() {
	defer close(p.writerDone)
	idle := time.NewTimer(witnessDelay)
	defer idle.Stop()
	var next, written write
	var inner []*segment.Batch
	var unwitnessed int64 // the end of the last batch with frames, until it has a witness
	for p.Err() == nil {
		gathering, stopping := p.take(&next)
		if len(next.batches)+len(written.batches) == 0 {
			switch {
			case stopping:
				return
			case gathering > 0:
				p.awaitWork(idle, gathering)
			case p.rest(idle, unwitnessed):
				unwitnessed = 0
			}
			continue
		}
		var err error
		var started time.Time
		if inner = inner[:0]; len(next.batches) > 0 {
			for _, b := range next.batches {
				if b.packing.Wait(); !b.packed.Load() {
					p.prepare(b)
				}
				inner = append(inner, &b.Batch)
			}
			started = time.Now()
			if err = p.writer.Start(inner, p.durableAcks); err == nil {
				next.size = p.writer.Size()
				p.stamped.Advance(inner[len(inner)-1].End())
			}
		}
		if len(written.batches) > 0 {
			unwitnessed = max(unwitnessed, p.dispatch(written))
		}
		if len(inner) > 0 && err == nil {
			if err = p.writer.Wait(); p.durableAcks && p.config.Synced != nil {
				p.config.Synced(time.Since(started))
			}
		}
		if err != nil {
			p.fail(err)
		}
		next, written = written, next
	}
}

// take recycles the batches of a write that is done with, and puts in the next
// ones, or else returns how much longer the next gathers.
func (p *Pipeline) take(w *write) (gathering time.Duration, stopping bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle, w.batches = append(p.idle, w.batches...), w.batches[:0]
	if len(p.closed) == 0 && p.open != nil {
		if p.config.CommitWait > 0 && p.refusal == nil {
			if gathering = time.Until(p.open.due); gathering > 0 {
				return gathering, false
			}
		}
		p.endBatch()
	}
	if len(p.closed) > 0 {
		n := p.sharers()
		w.batches = append(w.batches, p.closed[:n]...)
		p.closed = slices.Delete(p.closed, 0, n)
	}
	return 0, p.refusal != nil
}

// awaitWork reports whether work came within limit.
func (p *Pipeline) awaitWork(timer *time.Timer, limit time.Duration) bool {
	timer.Reset(limit)
	select {
	case <-p.work:
		return true
	case <-timer.C:
		return false
	}
}

// rest waits for work, and reports whether it queued a witness instead.
func (p *Pipeline) rest(idle *time.Timer, unwitnessed int64) bool {
	if unwitnessed == 0 {
		<-p.work
		return false
	}
	if p.awaitWork(idle, witnessDelay) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusal != nil || p.committed.Load() < unwitnessed || p.makeRoom(0, Control) != (shortage{}) {
		return false
	}
	p.openBatch()
	return true
}

// dispatch shows a write to the sink, and then acknowledges it. It returns the end of what needs a witness, or 0.
func (p *Pipeline) dispatch(w write) (unwitnessed int64) {
	p.batches.Add(1)
	if p.bytes.Add(int64(w.size)); p.config.Wrote != nil {
		p.config.Wrote(w.size)
	}
	p.applyMu.Lock()
	defer p.applyMu.Unlock()
	var end int64
	for _, b := range w.batches {
		if end = b.End(); b.Length > 0 && !b.Copied {
			unwitnessed = end
		}
		if p.sink.Apply(b.Frames(), b.Offset) && !p.durableAcks {
			p.wanted.Advance(end)
		}
		if p.durableAcks { // replicas may commit up to any batch's end
			p.stage(end)
		}
	}
	if p.applied.Advance(end); p.durableAcks {
		p.noteDurable(end)
	} else if p.wanted.Load() > p.durable.Load() {
		p.syncWanted.Raise()
	}
	return unwitnessed
}

// runSyncer syncs beside the writer, so that a slow sync holds up no write.
func (p *Pipeline) runSyncer() {
	defer close(p.syncsDone)
	if p.durableAcks {
		<-p.writerDone
		return
	}
	tick := time.NewTicker(p.config.Interval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			p.syncApplied()
		case <-p.syncWanted:
			if p.wanted.Load() > p.durable.Load() {
				p.syncApplied()
			}
		case <-p.writerDone:
			p.syncApplied()
			return
		}
	}
}

func (p *Pipeline) syncApplied() {
	// This goes on after a failed write, for the sake of what was acknowledged before it.
	if p.applied.Load() == p.durable.Load() {
		return
	}
	var offset int64
	p.Frozen(func(applied int64) {
		offset = applied
		p.stage(applied)
	})
	started := time.Now()
	if err := p.writer.Sync(offset); err != nil {
		p.fail(err)
		return
	}
	if p.config.Synced != nil {
		p.config.Synced(time.Since(started))
	}
	p.notePeak()
	p.noteDurable(offset)
}

// notePeak is called just before durable advances, when the most is at risk.
func (p *Pipeline) notePeak() {
	acknowledged := p.applied.Load()
	if p.config.Mode == Memory {
		acknowledged = p.Claimed()
	}
	p.peakUnsynced.Store(max(p.peakUnsynced.Load(), acknowledged-p.durable.Load()))
}
