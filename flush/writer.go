package flush

import (
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/disk"
)

// witnessDelay is how long the log idles before an empty batch records that
// the last one is durable. Until then, damage to it would look like a torn write.
const witnessDelay = 100 * time.Millisecond

func (p *Pipeline) runWriter() {
	defer close(p.writerDone)
	idle := time.NewTimer(witnessDelay)
	defer idle.Stop()
	var written, spent *batch
	var unwitnessed int64 // the end of the last batch with frames, until it has a witness
	for p.Err() == nil {
		next, gathering, stopping := p.take(spent)
		spent = nil
		if next == nil && written == nil {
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
		if next != nil {
			next.filling.Wait()
			started = time.Now()
			next.Committed = p.committed.Load()
			if err = p.writer.Start(&next.Batch, p.durableAcks); err == nil {
				p.stamped.Advance(next.End())
			}
		}
		if written != nil {
			if p.dispatch(written); written.Length > 0 && !written.Copied {
				unwitnessed = written.End()
			}
		}
		if next != nil && err == nil {
			if err = p.writer.Wait(); p.durableAcks && p.config.Synced != nil {
				p.config.Synced(time.Since(started))
			}
		}
		if err != nil {
			p.fail(err)
		}
		written, spent = next, written
	}
}

// take recycles a batch that is done with, and returns the next to write or
// else how much longer that one gathers.
func (p *Pipeline) take(spent *batch) (next *batch, gathering time.Duration, stopping bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if spent != nil {
		p.idle = append(p.idle, spent)
	}
	if len(p.closed) == 0 && p.open != nil {
		if p.config.CommitWait > 0 && p.refusal == nil {
			if gathering = time.Until(p.open.due); gathering > 0 {
				return nil, gathering, false
			}
		}
		p.endBatch()
	}
	if len(p.closed) > 0 {
		next = p.closed[0]
		p.closed = slices.Delete(p.closed, 0, 1)
	}
	return next, 0, p.refusal != nil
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

// dispatch shows a written batch to the sink, and then acknowledges it.
func (p *Pipeline) dispatch(b *batch) {
	p.batches.Add(1)
	size := disk.AlignUp(int64(len(b.Blocks)))
	if p.bytes.Add(size); p.config.Wrote != nil {
		p.config.Wrote(int(size))
	}
	p.applyMu.Lock()
	defer p.applyMu.Unlock()
	awaited := p.sink.Apply(b.Frames(), b.Offset)
	p.applied.Advance(b.End())
	if p.durableAcks {
		p.stage(b.End())
		p.noteDurable(b.End())
		return
	}
	if awaited {
		p.wanted.Advance(b.End())
	}
	if p.wanted.Load() > p.durable.Load() {
		p.syncWanted.Raise()
	}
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
