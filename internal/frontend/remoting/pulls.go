package remoting

import (
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
)

// pulls is what the pulls of one connection share.
//
// A parked pull has no goroutine. The commit that wakes it puts it on a list, and starts one goroutine
// for the connection unless that is running. It responds to all that one commit has woken in one write.
type pulls struct {
	session *session

	// These belong to the connection's own goroutine.
	group, expression, expressionType lastText
	// finishing says that a goroutine is writing the rest of an inline response. No budget covers it, so there is only one.
	finishing atomic.Bool

	mu    sync.Mutex
	woken pullList
	// delivering says that the goroutine runs. It runs deliver, as a function value that is made only once.
	delivering bool
	deliverer  func()
}

func (all *pulls) init(s *session) { all.session, all.deliverer = s, all.deliver }

// wake never blocks.
func (all *pulls) wake(p *runningPull) {
	all.mu.Lock()
	all.woken.push(p)
	wasDelivering := all.delivering
	all.delivering = true
	all.mu.Unlock()
	if !wasDelivering {
		go all.deliverer()
	}
}

// takeWoken returns an empty list once no pull is woken, and deliver must then end.
func (all *pulls) takeWoken() (woken pullList) {
	all.mu.Lock()
	defer all.mu.Unlock()
	woken, all.woken = all.woken, pullList{}
	all.delivering = woken.first != nil
	return woken
}

// deliver waits for nothing but the client, for which all of the connection's responses wait anyway.
func (all *pulls) deliver() {
	growStack(0)
	d := deliveryPool.Get().(*delivery)
	defer deliveryPool.Put(d)
	for woken := all.takeWoken(); woken.first != nil; woken = all.takeWoken() {
		for p := woken.pop(); p != nil; p = woken.pop() {
			d.resume(p)
		}
		d.flush()
	}
}

// A delivery gathers small responses to one connection's woken pulls.
type delivery struct {
	frames   []byte
	view     [1][]byte
	answered pullList
}

var deliveryPool = sync.Pool{New: func() any { return new(delivery) }}

func (d *delivery) resume(p *runningPull) {
	s := p.session
	status, r := p.tryRead()
	if r == nil {
		go func() { _ = p.run() }() // A parked pull has room for a goroutine.
		return
	}
	defer s.results.put(r)
	if status == broker.Waiting {
		p.fetch.Watch()
		return
	}
	w := p.begin(status, r)
	views := s.results.frame(&w, r)
	d.answered.push(p)
	if r.Size() > budget.SmallMessage {
		s.conn.WriteViews(views, r.release)
		d.flush()
		return
	}
	frames := d.frames
	fault := mapped.Guard(func() {
		for _, view := range views {
			frames = append(frames, view...)
		}
	})
	r.Release()
	if fault != nil {
		s.conn.Hangup()
		return
	}
	if d.frames = frames; len(frames) >= maxBufferedBytes {
		d.flush()
	}
}

// flush writes what has gathered, and ends its pulls.
func (d *delivery) flush() {
	if len(d.frames) > 0 {
		// Unlike Write, this sets no deadline unless it has to wait, and makes no other response take a copy.
		d.view[0] = d.frames
		d.answered.first.session.conn.WriteViews(d.view[:], func() {})
		d.frames = d.frames[:0]
	}
	for p := d.answered.pop(); p != nil; p = d.answered.pop() {
		p.end()
	}
}

// A pullList is a queue of parked pulls, so their limit bounds it. A pull is in one list at most.
type pullList struct{ first, last *runningPull }

func (l *pullList) push(p *runningPull) {
	if l.first == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last = p
}

// pop returns nil if the list is empty.
func (l *pullList) pop() *runningPull {
	p := l.first
	if p != nil {
		l.first, p.next = p.next, nil
	}
	if l.first == nil {
		l.last = nil
	}
	return p
}
