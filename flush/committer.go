package flush

import "math"

// Unlimited lets all that is durable be committed.
const Unlimited = math.MaxInt64

// Committed is the end of what is acknowledged in a durable mode, and what readers may see.
// Whatever the sink has published is below it.
func (p *Pipeline) Committed() int64 {
	p.commitMu.Lock()
	defer p.commitMu.Unlock()
	return p.committed.Load()
}

// Durable is the end of what is durable on this node.
func (p *Pipeline) Durable() int64 { return p.durable.Load() }

// LimitCommits lets commits go up to a batch boundary, which may be lower than the last.
func (p *Pipeline) LimitCommits(offset int64) {
	p.commitMu.Lock()
	defer p.commitMu.Unlock()
	if !p.abandoned {
		p.commitLimit = offset
		p.commit()
	}
}

// Abandon refuses further appends, commits nothing more, and ends every wait for a commit with err.
func (p *Pipeline) Abandon(err error) {
	p.commitMu.Lock()
	p.abandoned, p.commitLimit = true, 0
	p.commitMu.Unlock()
	p.refuse(err)
	p.committed.Fail(err)
}

func (p *Pipeline) stage(offset int64) {
	p.commitMu.Lock()
	defer p.commitMu.Unlock()
	p.sink.Stage(offset)
}

func (p *Pipeline) noteDurable(offset int64) {
	p.syncs.Add(1)
	p.commitMu.Lock()
	defer p.commitMu.Unlock()
	p.durable.Store(offset)
	p.commit()
}

func (p *Pipeline) commit() {
	if offset := min(p.durable.Load(), p.commitLimit); offset > p.committed.Load() {
		p.sink.Publish(offset)
		p.committed.Advance(offset)
	}
}
