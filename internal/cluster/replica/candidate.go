package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// The ledger's in-sync set is right only if neither the ledger nor a node's directory has
// gone back in time. A node that has followed its leader and read the ledger without a
// break knows that of itself. Any other asks the members for their reports before it stands.

// errNotYet keeps a node from standing this time.
type errNotYet string

func (e errNotYet) Error() string { return string(e) }

// A canvass is the other members' answers.
type canvass struct {
	reports map[string]*report
	// old answered, but with version 1, which has no reports.
	old, absent []string
}

func (e *election) askMembers(ctx context.Context) canvass {
	addresses := e.others()
	reports, failures := make([]*report, len(addresses)), make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			c, w, err := e.ask(ctx, address, question{Report: true})
			if reports[i], failures[i] = w.Report, err; err == nil {
				c.close()
			}
		})
	}
	asking.Wait()
	v := canvass{reports: map[string]*report{}}
	for i, address := range addresses {
		switch r := reports[i]; {
		case errors.Is(failures[i], errTooOld):
			v.old = append(v.old, address)
		case r == nil || r.Set != e.Set:
			v.absent = append(v.absent, address)
		default:
			v.reports[address] = r
		}
	}
	return v
}

// confirms reports whether a node has answered, and still is the copy that the ledger lists.
func (v canvass) confirms(n Node) bool {
	r := v.reports[n.Address]
	return r != nil && r.Node == n || slices.Contains(v.old, n.Address)
}

// prepare makes sure that the follower has the best log of the set. It returns the others that may stay in sync.
func (e *election) prepare(ctx context.Context, f *follower, state State) (inSync []Node, err error) {
	v, members := e.askMembers(ctx), len(e.others())
	for _, address := range slices.Sorted(maps.Keys(v.reports)) {
		r := v.reports[address]
		r.State.Revision = r.Revision
		e.view.learn(r.State)
		e.roster.include(r.Members...)
		if r.Leads == state.Term && r.Node == state.Leader {
			return nil, errNotYet("")
		}
	}
	if now, _, _ := e.view.current(); now.isNewer(state) || len(e.others()) > members {
		return nil, errNotYet("")
	}
	own, listed := e.report(f.store), without(state.InSync, f.node())
	if len(listed) == len(state.InSync) && state.Term > 0 && slices.ContainsFunc(listed, v.confirms) {
		return nil, errNotYet("") // that one will stand
	}
	if err := e.takeBest(ctx, f, v, own); err != nil {
		return nil, err
	}
	if !state.Committed.isIn(own.History) {
		if unheard := slices.Concat(v.absent, v.old); len(unheard) > 0 {
			return nil, errNotYet(fmt.Sprintf("its log lacks what etcd says was committed, up to offset %d, and %s cannot be asked: start it, or retire it with `uringmq cluster --master %s --forget ADDRESS`",
				state.Committed.Offset, strings.Join(unheard, " or "), e.Address))
		}
		e.Logger.Error("no member has all that etcd says was committed; going on with the best log", "committed", state.Committed.Offset, "end", own.History.End)
	}
	if !e.hasHeardEnough(v, state, own) {
		return nil, errNotYet(fmt.Sprintf("%s may have a newer log, and cannot be asked: start it, or retire it with `uringmq cluster --master %s --forget ADDRESS`",
			strings.Join(v.absent, " or "), e.Address))
	}
	if own.Partial {
		return nil, errNotYet("it has yet to get a whole copy of the log")
	}
	return slices.DeleteFunc(without(listed, state.Leader), func(n Node) bool {
		if r := v.reports[n.Address]; r != nil {
			shared, _ := own.History.SharedWith(r.History)
			return r.Node != n || shared < own.History.End
		}
		return !v.confirms(n)
	}), nil
}

// hasHeardEnough reports whether all that was acknowledged is on this node, or on one that has answered.
func (e *election) hasHeardEnough(v canvass, state State, own *report) bool {
	if len(v.absent) == 0 {
		return true
	}
	if !slices.Contains(state.InSync, own.Node) {
		return false
	}
	if len(state.InSync) == 1 && e.startedAt.Term == state.Term && e.startedAt.Revision == state.Revision {
		return true // its directory is as new as the ledger, which says that it was alone
	}
	unknown := len(v.absent)
	for _, r := range v.reports {
		if r.isEmpty() || r.Partial {
			unknown++
		}
	}
	return unknown < max(e.minInSync, 2) && (!e.confirmed.IsZero() || slices.ContainsFunc(without(state.InSync, own.Node), v.confirms))
}

// takeBest returns nil if no member has a better log. Otherwise it copies the best, and the canvass is due again.
func (e *election) takeBest(ctx context.Context, f *follower, v canvass, own *report) error {
	reports := slices.SortedFunc(maps.Values(v.reports), func(a, b *report) int {
		return cmp.Or(cmp.Compare(b.Term, a.Term), cmp.Compare(b.History.End, a.History.End), cmp.Compare(a.Node.Address, b.Node.Address))
	})
	for _, r := range reports {
		if !r.isBetter(own) {
			continue
		}
		reshape, err := yieldTo(ctx, f.store, 0, r.History)
		if err != nil && r.Term <= own.Term {
			continue // each has what the other lacks, and that one will be refused as a follower
		} else if err != nil {
			return errNotYet(fmt.Sprintf("%s has a newer log, which contradicts this node's", r.Node.Address))
		}
		e.Logger.Warn("taking a better log before standing for election", "from", r.Node.Address, "own_end", own.History.End, "end", r.History.End)
		if reshape != nil {
			return reshape
		}
		if err := e.copyFrom(ctx, f.store, r, own); errors.As(err, new(*store.Reshape)) {
			return err
		} else if err != nil {
			return errNotYet(fmt.Sprintf("cannot take the better log of %s: %v", r.Node.Address, err))
		}
		return errNotYet("")
	}
	return nil
}

func (e *election) copyFrom(ctx context.Context, s *store.Store, better, own *report) error {
	// The log will end as that one does, so it takes that one's term, even if it is older.
	if err := e.noteTerm(cmp.Or(better.Term, own.Term)); err != nil {
		return err
	}
	c, w, err := e.ask(ctx, better.Node.Address, question{From: &own.History.End})
	if err != nil {
		return err
	}
	defer c.closeWith(ctx)()
	// It may have changed its log since its report.
	if w.Report == nil {
		return errUnexpected(kindWelcome)
	}
	if reshape, err := align(w.Report.History, own.History); reshape != nil || err != nil {
		return errors.New("its log has changed")
	}
	return takeTail(ctx, s, c)
}
