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

// The recorded in-sync set is right only if neither the metadata store nor a node's directory has
// gone back in time. A node that has followed its leader and read the state without a gap knows
// that of itself. Any other node is a candidate that first compares its log with the members' logs.
//
// It may go on without a member that is down, if the others confirm it and its log has the recorded
// committed position. Two directories that are both restored to a moment after that position was
// recorded look exactly as they would after a power cut at that moment, which the set must survive.

// An obstacle keeps a node from standing for now.
type obstacle string

func (o obstacle) Error() string { return string(o) }

// errTryAgain is an obstacle that passes by itself, and is not logged.
const errTryAgain obstacle = "the set has changed"

// A candidate is one attempt of a node to make sure that it has the best log.
type candidate struct {
	*election
	store *store.Store
	state State
	// infos are the members' responses, by address.
	infos map[string]*replicaInfo
	// tooOld responded with version 1, which cannot describe its log. absent did not respond.
	tooOld, absent []string
}

// prepare returns the other nodes that may stay in sync if this one is elected.
func (c *candidate) prepare(ctx context.Context) (inSync []Node, err error) {
	if !c.askMembers(ctx) {
		return nil, errTryAgain
	}
	own := c.info(c.store)
	listed := without(c.state.InSync, own.Node)
	if !slices.Contains(c.state.InSync, own.Node) && slices.ContainsFunc(listed, func(n Node) bool { return c.goesFirst(n, own) }) {
		return nil, errTryAgain // that node will stand
	}
	if err := c.copyBestLog(ctx, own); err != nil {
		return nil, err
	}
	if err := c.checkCommitted(own); err != nil {
		return nil, err
	}
	if !c.hasHeardEnough(own) {
		return nil, c.waitingFor(c.absent, "another node may have a newer log")
	}
	if own.Partial {
		return nil, obstacle("it has yet to get a whole copy of the log")
	}
	return slices.DeleteFunc(without(listed, c.state.Leader), func(n Node) bool {
		if info := c.infos[n.Address]; info != nil {
			shared, _ := own.History.SharedWith(info.History)
			return info.Node != n || shared < own.History.End
		}
		return !c.isConfirmed(n)
	}), nil
}

// goesFirst reports whether an in-sync node is left to stand. One that lacks the committed position may be unable to copy it.
func (c *candidate) goesFirst(n Node, own *replicaInfo) bool {
	info := c.infos[n.Address]
	return c.isConfirmed(n) && (info == nil || c.state.Committed.isIn(info.History) || !own.holds(c.state.Committed))
}

// checkCommitted fails if the log lacks the recorded position, unless every member has shown that it does too.
func (c *candidate) checkCommitted(own *replicaInfo) error {
	committed := c.state.Committed
	if committed.isIn(own.History) {
		return nil
	}
	why := fmt.Sprintf("this log lacks what etcd says was committed, up to offset %d", committed.Offset)
	if unheard := slices.Concat(c.absent, c.tooOld); len(unheard) > 0 {
		return c.waitingFor(unheard, why)
	}
	for _, address := range slices.Sorted(maps.Keys(c.infos)) {
		if c.infos[address].holds(committed) {
			return obstacle(fmt.Sprintf("%s, and cannot copy it from %s: that node has to lead, or be stopped and retired", why, address))
		}
	}
	c.Logger.Error("no member has all that etcd says was committed; going on with the best log", "committed", committed.Offset, "end", own.History.End)
	return nil
}

func (c *candidate) waitingFor(addresses []string, why string) obstacle {
	return obstacle(fmt.Sprintf("%s, and %s cannot be asked: start it, or retire it with `uringmq cluster --master %s --forget ADDRESS`",
		why, strings.Join(addresses, " or "), c.Address))
}

// askMembers returns false if the responses show a live leader, a newer state, or more members to ask.
func (c *candidate) askMembers(ctx context.Context) bool {
	addresses := c.members.others()
	infos, failures := make([]*replicaInfo, len(addresses)), make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			link, w, err := c.query(ctx, address, query{Info: true})
			infos[i], failures[i] = w.Info, err
			if err == nil {
				link.close()
			}
		})
	}
	asking.Wait()
	c.infos = map[string]*replicaInfo{}
	for i, address := range addresses {
		switch info := infos[i]; {
		case errors.Is(failures[i], errTooOld):
			c.tooOld = append(c.tooOld, address)
		case info == nil || info.Set != c.Set:
			c.absent = append(c.absent, address)
		default:
			c.infos[address] = info
			c.watcher.learn(info.State, info.Revision)
			c.members.include(info.Members...)
			if info.Leads == c.state.Term && info.Node == c.state.Leader {
				return false
			}
		}
	}
	now, _ := c.watcher.current()
	return !now.isNewer(c.state) && len(c.members.others()) <= len(addresses)
}

// isConfirmed reports whether a node has responded, and still is the replica that the state lists.
func (c *candidate) isConfirmed(n Node) bool {
	info := c.infos[n.Address]
	return info != nil && info.Node == n || slices.Contains(c.tooOld, n.Address)
}

// hasHeardEnough reports whether all that was acknowledged is on this node, or on one that has responded.
func (c *candidate) hasHeardEnough(own *replicaInfo) bool {
	if len(c.absent) == 0 {
		return true
	}
	if !slices.Contains(c.state.InSync, own.Node) {
		return false
	}
	if len(c.state.InSync) == 1 && c.stateAtStart.Term == c.state.Term && c.stateAtStart.Revision == c.state.Revision {
		return true // its directory is as new as the state, which says that it was alone
	}
	unknown := len(c.absent)
	for _, info := range c.infos {
		if info.isEmpty() || info.Partial {
			unknown++
		}
	}
	return unknown < max(c.minInSync, 2) && (!c.currentAt.IsZero() || slices.ContainsFunc(without(c.state.InSync, own.Node), c.isConfirmed))
}

// copyBestLog returns nil if no member has a better log. Otherwise it copies the best, and the members must be asked again.
func (c *candidate) copyBestLog(ctx context.Context, own *replicaInfo) error {
	infos := slices.SortedFunc(maps.Values(c.infos), func(a, b *replicaInfo) int {
		return cmp.Or(cmp.Compare(b.Term, a.Term), cmp.Compare(b.History.End, a.History.End), cmp.Compare(a.Node.Address, b.Node.Address))
	})
	for _, other := range infos {
		if !other.isBetter(own) {
			continue
		}
		realignment, err := yieldTo(ctx, c.store, 0, other.History)
		if err != nil && other.Term <= own.Term {
			continue // each has what the other lacks, and that node will be rejected as a follower
		} else if err != nil {
			return obstacle(other.Node.Address + " has a newer log, which contradicts this node's")
		}
		c.Logger.Warn("taking a better log before standing for election", "from", other.Node.Address, "own_end", own.History.End, "end", other.History.End)
		if realignment != nil {
			return realignment
		}
		if err := c.copyTail(ctx, other, own); errors.As(err, new(*store.Realignment)) {
			return err
		} else if err != nil {
			return obstacle(fmt.Sprintf("cannot take the better log of %s: %v", other.Node.Address, err))
		}
		return errTryAgain
	}
	return nil
}

func (c *candidate) copyTail(ctx context.Context, better, own *replicaInfo) error {
	// The log will end as the other does, so it takes the other's term, even if that is older.
	if err := c.members.saveTerm(cmp.Or(better.Term, own.Term)); err != nil {
		return err
	}
	link, w, err := c.query(ctx, better.Node.Address, query{From: &own.History.End})
	if err != nil {
		return err
	}
	defer link.closeWith(ctx)()
	if w.Info == nil {
		return errUnexpected(kindWelcome)
	}
	if realignment, err := align(w.Info.History, own.History); realignment != nil || err != nil {
		return errors.New("its log has changed")
	}
	return receiveTail(ctx, c.store, link)
}
