package crash

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/cluster/replica"
)

// restoreTime is how long etcd is down while an operator restores it.
const restoreTime = 3 * time.Second

var errEtcdDown = errors.New("etcd is being restored")

// A fakeEtcd holds a set's state.
type fakeEtcd struct {
	mu    sync.Mutex
	state replica.State
	// written has every state that it has held, the newest last.
	written []replica.State
	// restores counts its restarts, which no request or watch outlasts.
	restores  int
	downUntil time.Time
	// changed is closed and replaced at each write.
	changed chan struct{}
}

// An etcdStatus is a fakeEtcd at one moment.
type etcdStatus struct {
	// newest is the last state that was written, which a restore may have undone.
	state, newest replica.State
	restores      int
	isDown        bool
	changed       <-chan struct{}
}

func (e *fakeEtcd) status() etcdStatus {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := etcdStatus{state: e.state, restores: e.restores, isDown: time.Now().Before(e.downUntil), changed: e.changed}
	if len(e.written) > 0 {
		s.newest = e.written[len(e.written)-1]
	}
	return s
}

// swap returns the states before and after it.
func (e *fakeEtcd) swap(next replica.State) (before, after replica.State) {
	e.mu.Lock()
	defer e.mu.Unlock()
	before = e.state
	if next.Revision == before.Revision {
		next.Revision++
		e.state, e.written = next, append(e.written, next)
		close(e.changed)
		e.changed = make(chan struct{})
	}
	return before, e.state
}

// restore puts back the state that choose picks from those that were written.
func (e *fakeEtcd) restore(choose func([]replica.State) replica.State) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state, e.downUntil = choose(e.written), time.Now().Add(restoreTime)
	e.restores++
}

// An etcdClient is how one process reaches etcd.
type etcdClient struct{ *life }

func (c etcdClient) send(done <-chan struct{}) bool {
	return c.network.travel(route{c.name, etcdHost}, done)
}

func (c etcdClient) receive(done <-chan struct{}) bool {
	return c.network.travel(route{etcdHost, c.name}, done)
}

func (c etcdClient) Load(ctx context.Context) (replica.State, error) {
	if !c.send(ctx.Done()) {
		return replica.State{}, ctx.Err()
	}
	status := c.etcd.status()
	if status.isDown {
		return replica.State{}, errEtcdDown
	}
	if !c.receive(ctx.Done()) {
		return replica.State{}, ctx.Err()
	}
	return status.state, nil
}

// Swap can be held up on its way, and happen after its caller has given up.
func (c etcdClient) Swap(ctx context.Context, next replica.State) (replica.State, bool, error) {
	if c.process.Dead() {
		return replica.State{}, false, net.ErrClosed
	}
	var before, after replica.State
	responded, restores := make(chan struct{}), c.etcd.status().restores
	c.background.Go(func() {
		if !c.send(c.over) {
			return
		}
		if status := c.etcd.status(); status.restores != restores || status.isDown {
			return
		}
		before, after = c.etcd.swap(next)
		if after.Term > before.Term {
			c.count("elections")
		}
		if c.receive(c.over) {
			close(responded)
		}
	})
	select {
	case <-responded:
		return after, after.Revision != before.Revision, nil
	case <-ctx.Done():
		return replica.State{}, false, ctx.Err()
	}
}

// Watch goes silent after a restore, as etcd's client does: it resumes from a revision that is yet to come.
// A cut route only delays its events.
func (c etcdClient) Watch(ctx context.Context, changed func()) {
	if !c.send(ctx.Done()) {
		return
	}
	first := c.etcd.status()
	for status := first; !status.isDown && status.restores == first.restores && c.receive(ctx.Done()); status = c.etcd.status() {
		changed()
		select {
		case <-status.changed:
		case <-ctx.Done():
			return
		}
	}
	<-ctx.Done()
}
