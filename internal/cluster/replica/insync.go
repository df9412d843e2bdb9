package replica

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A policy says which replicas a leader waits for.
type policy struct {
	// synchronous makes commits wait for the in-sync followers.
	synchronous bool
	// minInSync is how many replicas an acknowledgement needs, the leader included.
	minInSync int
	// mayGoAlone lets a master store sends that lack their replicas, and say so in the response.
	mayGoAlone bool
}

// A syncState is how far a follower has come on its way into the in-sync set.
type syncState int

const (
	// Commits do not wait for a follower that is outOfSync.
	outOfSync syncState = iota
	// Commits wait for a follower that is joining, but it still lacks some that were made without it.
	joining
	// A follower that has caughtUp has all that is committed, and is about to be recorded.
	caughtUp
	inSync
)

// A followerState is a follower as its leader sees it.
type followerState struct {
	sync syncState
	// conn is nil while the follower is not connected.
	conn          *conn
	namesrv, grpc string
	acked         int64
	// goal is where the log ended at goalAt. A follower keeps up if it soon gets that far.
	goal   int64
	goalAt time.Time
}

func (f *followerState) isAwaited() bool { return f.sync > outOfSync }

func (f *followerState) isOverdue() bool { return f.isAwaited() && time.Since(f.goalAt) > linkTimeout }

// An inSyncSet tracks a leader's followers, and limits the store's commits to what the in-sync ones have.
type inSyncSet struct {
	policy
	// term is nil with fixed roles. Otherwise a change of the set counts only once it is recorded.
	term   *term
	store  *store.Store
	epochs []store.Epoch
	logger *slog.Logger
	// links counts the connections between connect and disconnect.
	links sync.WaitGroup

	mu        sync.Mutex
	followers map[Node]*followerState
	// unrecorded says that the recorded set may differ from the followers' states.
	unrecorded bool
	closed     bool
	// heardAt is when any follower last acknowledged.
	heardAt time.Time

	// sendErr points to the error for new sends, or to nil.
	sendErr atomic.Pointer[error]
	// droppedSlow says that the last follower to leave the set was still connected.
	droppedSlow atomic.Bool
}

func (s *inSyncSet) start(members []Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followers = map[Node]*followerState{}
	for _, node := range members {
		s.followers[node] = &followerState{sync: inSync, goal: s.store.Replication().Streamable(), goalAt: time.Now()}
	}
	s.limitCommits()
	s.updateSendErr()
}

// close freezes the set. Followers hang up on a leader that has resigned, and must stay electable.
func (s *inSyncSet) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

// connect reports whether the leader still takes links. If so, disconnect must follow.
func (s *inSyncSet) connect(h hello, c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	f := s.followers[h.Node]
	if f == nil {
		f = &followerState{goal: s.store.Replication().Streamable(), goalAt: time.Now()}
		s.followers[h.Node] = f
	} else if f.conn != nil {
		f.conn.close()
	}
	f.conn, f.namesrv, f.grpc = c, h.Namesrv, h.GRPC
	// A follower whose directory has gone back in time must catch up before it counts again.
	if s.synchronous && f.isAwaited() && h.History.End < min(f.acked, s.store.Replication().Committed()) {
		f.goalAt = time.Time{}
	}
	s.links.Add(1)
	s.advance(f, h.History.End)
	return true
}

func (s *inSyncSet) disconnect(node Node, c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.links.Done()
	switch f := s.followers[node]; {
	case f == nil || f.conn != c:
	case f.isAwaited():
		f.conn, f.goalAt = nil, time.Time{}
	default:
		delete(s.followers, node)
		s.droppedSlow.Store(false)
	}
}

func (s *inSyncSet) acknowledge(node Node, c *conn, offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.followers[node]; f != nil && f.conn == c {
		s.advance(f, offset)
	}
}

func (s *inSyncSet) advance(f *followerState, acked int64) {
	s.heardAt = time.Now()
	f.acked = acked
	if acked >= f.goal {
		end := s.store.Replication().Streamable()
		keepsUp := acked >= end || time.Since(f.goalAt) < heartbeatInterval
		// A follower that joined while nothing can be recorded could not be dropped again.
		if f.sync == outOfSync && keepsUp && (s.term == nil || s.term.canRecord()) {
			f.sync = joining
		}
		f.goal, f.goalAt = end, time.Now()
	}
	// Once commits wait for the follower, they cannot pass it between the check below and its recording.
	s.limitCommits()
	if f.sync == joining && (!s.synchronous || acked >= s.store.Replication().Committed()) {
		f.sync = caughtUp
	}
}

// limitCommits tells the store how far it may commit, and how far it has enough replicas.
func (s *inSyncSet) limitCommits() {
	if !s.synchronous {
		return
	}
	limit, replicated := int64(store.Unlimited), int64(0)
	acks := append(make([]int64, 0, 8), store.Unlimited)
	for _, f := range s.followers {
		if f.isAwaited() {
			limit = min(limit, f.acked)
		}
		if f.sync == inSync {
			acks = append(acks, f.acked)
		}
	}
	slices.Sort(acks)
	if len(acks) >= s.minInSync {
		replicated = acks[len(acks)-s.minInSync]
	}
	s.store.Replication().SetReplicated(limit, replicated)
}

// update drops the followers that have fallen behind, and adds those that have caught up.
func (s *inSyncSet) update(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	defer s.updateSendErr()
	var staying, leaving []Node
	for _, node := range slices.SortedFunc(maps.Keys(s.followers), func(a, b Node) int { return cmp.Compare(a.Address, b.Address) }) {
		switch f := s.followers[node]; {
		case f.isOverdue():
			leaving = append(leaving, node)
			s.unrecorded = true
		case f.sync >= caughtUp:
			staying = append(staying, node)
			s.unrecorded = s.unrecorded || f.sync == caughtUp
		}
	}
	if s.unrecorded && s.term != nil {
		if err := s.record(ctx, staying, leaving); err != nil {
			return err
		}
	}
	s.unrecorded = false
	for _, node := range leaving {
		f := s.followers[node]
		s.logger.Warn("a follower has left the in-sync set", "follower", node.Address, "connected", f.conn != nil)
		s.droppedSlow.Store(f.conn != nil || !f.goalAt.IsZero())
		f.sync = outOfSync
		if f.conn == nil {
			delete(s.followers, node)
		}
	}
	for _, node := range staying {
		if f := s.followers[node]; f.sync != inSync {
			s.logger.Info("a follower is in sync", "follower", node.Address)
			f.sync = inSync
		}
	}
	s.limitCommits()
	return nil
}

// record releases the lock while it writes, so that acknowledgements go on.
func (s *inSyncSet) record(ctx context.Context, staying, leaving []Node) error {
	if len(leaving) > 0 && len(staying) == 0 {
		if err := s.term.checkAlone(s.heardAt); err != nil {
			return err
		}
	}
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.term.recordInSync(ctx, staying, s.committedPosition())
}

func (s *inSyncSet) committedPosition() Position {
	return positionIn(s.epochs, s.store.Replication().Committed())
}

// updateSendErr has sends rejected before they are stored, or each retry would leave another duplicate.
func (s *inSyncSet) updateSendErr() {
	count, stuck := 1, false
	for _, f := range s.followers {
		stuck = stuck || f.isOverdue()
		if f.sync == inSync {
			count++
		}
	}
	var err error
	switch {
	case !s.synchronous || s.mayGoAlone:
	case stuck && s.term != nil:
		err = errs.NotEnoughReplicas.Errorf("a replica is not answering, and it cannot be dropped without etcd; the message was not stored")
	case count < s.minInSync:
		err = errs.NotEnoughReplicas.Errorf("%d of the %d nodes that a send needs are in sync (--min-in-sync); the message was not stored", count, s.minInSync)
	}
	s.sendErr.Store(&err)
}

// each holds the lock while it visits the followers.
func (s *inSyncSet) each(visit func(Node, *followerState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for node, f := range s.followers {
		visit(node, f)
	}
}

// conns returns the links of the followers that are connected.
func (s *inSyncSet) conns() map[Node]*conn {
	conns := map[Node]*conn{}
	s.each(func(node Node, f *followerState) {
		if f.conn != nil {
			conns[node] = f.conn
		}
	})
	return conns
}

func (s *inSyncSet) connected() []Node { return slices.Collect(maps.Keys(s.conns())) }

func (s *inSyncSet) hasLag() (lag bool) {
	s.each(func(_ Node, f *followerState) {
		lag = lag || f.conn != nil && f.isAwaited() && f.acked < s.store.Replication().Streamable()
	})
	return lag
}

func (s *inSyncSet) awaits(node Node) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.followers[node] != nil && s.followers[node].isAwaited()
}
