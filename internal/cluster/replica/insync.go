package replica

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker/errs"
)

// A standing is how far a follower has come in the in-sync set.
type standing int

const (
	outside standing = iota
	// awaited holds commits back, though some were made without it.
	awaited
	// complete has all that is committed, and may be in the ledger.
	complete
	listed
)

// A peer is a follower as its leader sees it.
type peer struct {
	standing standing
	// conn is nil while it is not connected.
	conn    *conn
	namesrv string
	acked   int64
	// goal is where the log ended at goalAt. A follower keeps up if it soon gets that far.
	goal   int64
	goalAt time.Time
}

func (p *peer) isOverdue() bool { return p.standing > outside && time.Since(p.goalAt) > silence }

func (l *Leader) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.roster.admit(membership{Node{l.Address, l.store.Incarnation()}, newestVersion, l.isMaster})
	for _, node := range l.inSync {
		l.peers[node] = &peer{standing: listed, goal: l.store.Streamable(), goalAt: time.Now()}
	}
	l.regate()
	l.updateRefusal()
}

// connect reports whether the leader still takes links. If so, disconnect must follow.
func (l *Leader) connect(h hello, c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over {
		return false
	}
	p := l.peers[h.Node]
	if p == nil {
		p = &peer{goal: l.store.Streamable(), goalAt: time.Now()}
		l.peers[h.Node] = p
	} else if p.conn != nil {
		p.conn.close()
	}
	p.conn, p.namesrv = c, h.Namesrv
	if l.isMaster {
		l.roster.retireFormerAddress(h.Node, func(n Node) bool { return l.peers[n] != nil && l.peers[n].conn != nil })
	}
	l.roster.admit(h.membership())
	l.roster.include(h.Members...)
	l.store.RetryMending()
	if h.LacksQueueEnds {
		l.store.RequestSnapshot()
	}
	// Its directory has gone back in time, so it must catch up before it counts again.
	if l.waits && p.standing > outside && h.History.End < min(p.acked, l.store.Committed()) {
		p.goalAt = time.Time{}
	}
	l.links.Add(1)
	l.noteAck(p, h.History.End)
	return true
}

func (l *Leader) disconnect(node Node, c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.links.Done()
	switch p := l.peers[node]; {
	case p == nil || p.conn != c:
	case p.standing == outside:
		delete(l.peers, node)
		l.droppedSlow.Store(false)
	default:
		p.conn, p.goalAt = nil, time.Time{}
	}
}

func (l *Leader) acknowledged(node Node, c *conn, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.peers[node]; p != nil && p.conn == c {
		l.noteAck(p, offset)
	}
}

func (l *Leader) noteAck(p *peer, offset int64) {
	l.heard = time.Now()
	if p.acked = offset; offset >= p.goal {
		end := l.store.Streamable()
		if p.standing == outside && (offset >= end || time.Since(p.goalAt) < heartbeat) && (l.mayRecord == nil || l.mayRecord()) {
			p.standing = awaited
		}
		p.goal, p.goalAt = end, time.Now()
	}
	// Once commits wait for it, they cannot pass it between this look and the ledger's listing.
	if l.regate(); p.standing == awaited && (!l.waits || offset >= l.store.Committed()) {
		p.standing = complete
	}
}

// regate tells the store how far it may commit, and how far it has enough copies.
func (l *Leader) regate() {
	if !l.waits {
		return
	}
	limit, copied := int64(flush.Unlimited), int64(0)
	acks := append(make([]int64, 0, 8), flush.Unlimited)
	for _, p := range l.peers {
		if p.standing > outside {
			limit = min(limit, p.acked)
		}
		if p.standing == listed {
			acks = append(acks, p.acked)
		}
	}
	if slices.Sort(acks); len(acks) >= l.copies {
		copied = acks[len(acks)-l.copies]
	}
	l.store.Replicated(limit, copied)
}

// review drops the followers that have fallen behind, and lists those that have caught up.
func (l *Leader) review() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over { // followers hang up on a leader that has resigned, and must stay electable
		return nil
	}
	var staying, leaving []Node
	for _, node := range slices.SortedFunc(maps.Keys(l.peers), func(a, b Node) int { return cmp.Compare(a.Address, b.Address) }) {
		switch p := l.peers[node]; {
		case p.isOverdue():
			leaving, l.unrecorded = append(leaving, node), true
		case p.standing >= complete:
			staying, l.unrecorded = append(staying, node), l.unrecorded || p.standing == complete
		}
	}
	if len(leaving) > 0 && len(staying) == 0 && l.mayBeAlone != nil {
		if err := l.mayBeAlone(l.heard); err != nil {
			l.updateRefusal()
			return err
		}
	}
	if l.unrecorded && l.record != nil {
		l.mu.Unlock()
		err := l.record(l.ctx, staying, l.committedPosition())
		if l.mu.Lock(); err != nil {
			l.updateRefusal()
			return err
		}
	}
	for _, node := range leaving {
		p := l.peers[node]
		l.Logger.Warn("a follower has left the in-sync set", "follower", node.Address, "connected", p.conn != nil)
		l.droppedSlow.Store(p.conn != nil || !p.goalAt.IsZero())
		if p.standing = outside; p.conn == nil {
			delete(l.peers, node)
		}
	}
	for _, node := range staying {
		if p := l.peers[node]; p.standing != listed {
			l.Logger.Info("a follower is in sync", "follower", node.Address)
			p.standing = listed
		}
	}
	l.unrecorded = false
	l.regate()
	l.updateRefusal()
	return nil
}

// updateRefusal turns sends away before they are stored, or each retry would leave another copy.
func (l *Leader) updateRefusal() {
	inSync, stuck := 1, false
	for _, p := range l.peers {
		if stuck = stuck || p.isOverdue(); p.standing == listed {
			inSync++
		}
	}
	var refusal error
	switch {
	case !l.waits || l.goesOnAlone:
	case stuck && l.record != nil:
		refusal = errs.NotEnoughReplicas.Errorf("a replica is not answering, and it cannot be dropped without etcd; the message was not stored")
	case inSync < l.copies:
		refusal = errs.NotEnoughReplicas.Errorf("%d of the %d nodes that a send needs are in sync (--min-in-sync); the message was not stored", inSync, l.copies)
	}
	l.refusal.Store(&refusal)
}
