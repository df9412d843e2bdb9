package load

import (
	"fmt"
	"time"
)

// A producer keeps a window of requests in flight on one link. Its messages have
// the sequence numbers id, id + Producers, and so on.
type producer struct {
	*Generator
	id     int
	window []request
	// requests counts those that were made, over all Sends.
	requests int64

	link     link
	recorder recorder

	acknowledged bitmap
	positions    digest
	// last is the request that was acknowledged last, and lastOffset its queue offset.
	last       request
	lastOffset int64
}

func newProducer(g *Generator, id int) *producer {
	return &producer{Generator: g, id: id, window: make([]request, (g.InFlight/g.Batch+id)/g.Producers)}
}

// queueOf is where the nth request goes. Each producer begins its round of the queues at a different one.
func (p *producer) queueOf(nth int64) int {
	return int((nth + int64(p.id*p.Queues/p.Producers)) % int64(p.Queues))
}

func (p *producer) send(slot int, sentAt time.Duration) error {
	r := request{
		queue:    p.queueOf(p.requests),
		sequence: uint64(p.requests)*uint64(p.Batch*p.Producers) + uint64(p.id),
		sentAt:   sentAt,
	}
	p.window[slot] = r
	p.requests++
	return p.link.send(slot, r)
}

// receive records the next ack, and returns its slot and the time. While there is none it calls wait.
func (p *producer) receive(wait func() error) (slot int, now time.Duration, err error) {
	a, ok, err := p.link.poll()
	for err == nil && !ok {
		p.recorder.flush()
		err = wait()
		if err == nil {
			a, ok, err = p.link.poll()
		}
	}
	switch now = p.now(); {
	case err != nil:
	case a.slot < 0 || a.slot >= len(p.window):
		err = fmt.Errorf("a response names request %d, which was not sent", a.slot)
	case a.err != nil:
		p.recorder.meter.reject(int64(p.Batch), a.err)
	default:
		p.record(p.window[a.slot], a.offset, now)
	}
	return a.slot, now, err
}

func (p *producer) record(r request, offset int64, now time.Duration) {
	bytes, step := 0, uint64(p.Producers)
	for i := range p.Batch {
		sequence := r.sequence + uint64(i)*step
		p.acknowledged.set(sequence / step)
		p.positions.add(r.queue, offset+int64(i), sequence)
		bytes += len(p.Bodies.of(sequence))
	}
	p.last, p.lastOffset = r, offset
	p.recorder.add(p.Batch, bytes, now-r.sentAt)
}

// loop sends a new request for every ack, until the time or the quota of requests is used up.
func (p *producer) loop(end time.Duration, quota int64, stop <-chan struct{}) error {
	inFlight := int(min(int64(len(p.window)), quota))
	for slot := range inFlight {
		if err := p.send(slot, p.now()); err != nil {
			return err
		}
	}
	exchange := p.link.exchange
	for quota -= int64(inFlight); inFlight > 0; {
		slot, now, err := p.receive(exchange)
		if err != nil {
			return err
		}
		if now >= end || quota <= 0 || isClosed(stop) {
			inFlight--
			continue
		}
		quota--
		if err := p.send(slot, now); err != nil {
			return err
		}
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
