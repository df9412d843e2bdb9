package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// align says what a follower must do to its log before it can go on from its end:
// nothing, truncate it, or empty it and start from the leader's oldest segment.
// The follower never gives up what was committed, unless the leader's retention has too.
func align(leader, follower store.History) (*store.Realignment, error) {
	seed := &store.Realignment{Origin: &leader.Origin, End: leader.Start}
	if leader.Start > 0 {
		seed.WholeFrom = leader.Committed
	}
	sameStore := follower.Origin == leader.Origin
	shared, related := follower.SharedWith(leader)
	switch {
	case follower.Start == follower.End && sameStore && leader.Start <= follower.End && follower.End <= leader.End:
		return nil, nil
	case follower.Start == follower.End:
		return seed, nil
	case !sameStore:
		return nil, errors.New("its directory holds another store than the leader's: find out which of them is the right one, and move the other aside")
	case !related && follower.End <= leader.Start:
		return seed, nil
	case !related:
		shared = follower.Start
	}
	switch {
	case shared < follower.Committed && follower.Committed > follower.Start:
		return nil, fmt.Errorf("it has %d committed bytes, from log offset %d on, that the leader lacks: make it the leader, or move its directory aside and give it an empty one",
			follower.Committed-shared, shared)
	case shared < leader.Start || shared < follower.End && (!related || shared < follower.Start):
		return seed, nil
	case shared < follower.End:
		return &store.Realignment{End: shared}, nil
	}
	return nil, nil
}

// A replicaInfo is what a node says of its replica, for another to compare with its own.
type replicaInfo struct {
	Set     string
	Node    Node
	History store.History
	// Term is that of the last leader with whose log it was aligned, or 0.
	Term int64
	// Blank says that it has never had a message, and Partial that it has yet to get a snapshot.
	Blank, Partial bool
	// Leads is the term that it leads, or 0.
	Leads int64
	// State and Revision are the newest that it has read from the metadata store.
	State    State
	Revision int64
	Members  []memberRecord
}

func (n *localNode) nodeOf(s *store.Store) Node {
	return Node{n.Address, s.Replication().Incarnation()}
}

func (n *localNode) info(s *store.Store) *replicaInfo {
	file := n.members.read()
	r := &replicaInfo{
		Set: n.Set, Node: n.nodeOf(s), History: s.Replication().History(), Term: file.Term,
		Blank: s.LastStoreTime() == 0, Partial: !s.Replication().IsWhole(), State: file.State, Revision: file.Revision, Members: file.Members,
	}
	if l := n.leader.Load(); l != nil {
		r.Leads = l.Term()
	}
	return r
}

func (r *replicaInfo) isEmpty() bool { return r.History.Start == r.History.End }

func (r *replicaInfo) holds(p Position) bool { return !r.isEmpty() && p.isIn(r.History) }

// isBetter reports whether r may have something committed that own lacks.
func (r *replicaInfo) isBetter(own *replicaInfo) bool {
	theirs, ours := r.History, own.History
	shared, related := ours.SharedWith(theirs)
	switch {
	case r.isEmpty() || r.Partial:
		return false
	case own.isEmpty():
		return true
	case theirs.Origin != ours.Origin:
		return own.Blank && !r.Blank
	case !related:
		return ours.End <= theirs.Start || r.Term > own.Term
	case theirs.End <= shared:
		return false
	case theirs.Committed > shared:
		return true
	case ours.End == shared:
		return true // the terms do not matter: a node saves a term before it has caught up in it
	}
	return own.Term > 0 && r.Term > own.Term
}

// yieldTo says what a store must do before it can copy a better log. It fails if
// the store would lose a message that is committed, or that lies below keep.
func yieldTo(ctx context.Context, s *store.Store, keep int64, better store.History) (*store.Realignment, error) {
	own := s.Replication().History()
	own.Committed = max(own.Committed, keep)
	shared, related := own.SharedWith(better)
	if own.Origin != better.Origin && s.LastStoreTime() == 0 {
		own = store.History{}
	} else if related && own.Committed > shared && !s.Replication().HasMessagesFrom(ctx, shared) {
		own.Committed = shared
	}
	realignment, err := align(better, own)
	if realignment != nil && realignment.Origin != nil {
		realignment.WholeFrom = better.End
	}
	return realignment, err
}
