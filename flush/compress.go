package flush

import (
	"runtime"
	"slices"

	"github.com/uringmq/uringmq/segment"
)

// maxPackers compress several GB a second between them.
const maxPackers = 8

// startPackers has full batches compressed while the writer waits for the device.
func (p *Pipeline) startPackers() {
	if p.log.Compression != segment.Off {
		for range min(runtime.GOMAXPROCS(0), maxPackers) {
			p.packers.Go(p.runPacker)
		}
	}
}

func (p *Pipeline) runPacker() {
	for {
		if b := p.takeToPack(); b != nil {
			p.prepare(b)
			b.packed.Store(true)
			b.packing.Done()
			continue
		}
		select {
		case <-p.packable:
		case <-p.writerDone:
			return
		}
	}
}

func (p *Pipeline) takeToPack() *batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.closed, func(b *batch) bool { return b.packs && !b.taken })
	if i < 0 {
		return nil
	}
	if i+1 < len(p.closed) {
		p.packable.Raise()
	}
	b := p.closed[i]
	b.taken = true
	b.packing.Add(1)
	return b
}

func (p *Pipeline) prepare(b *batch) {
	b.filling.Wait()
	b.Committed = p.committed.Load()
	p.writer.Prepare(&b.Batch)
}

// sharers counts the closed batches that go in the next write: the first, and those after it that are packed already.
func (p *Pipeline) sharers() (n int) {
	first := p.closed[0]
	for n = 1; n < len(p.closed) && p.config.Mode != Each; n++ {
		if b := p.closed[n]; !b.packed.Load() || b.Offset != p.closed[n-1].End() || b.End()-first.Offset > FullBatch {
			break
		}
	}
	return n
}
