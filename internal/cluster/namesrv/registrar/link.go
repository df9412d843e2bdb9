package registrar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// registerInterval is the time between registrations when nothing happens.
	registerInterval = 10 * time.Second
	// redialDelay follows the loss of a connection.
	redialDelay = 100 * time.Millisecond
	// restFactor keeps a stream of new topics from using more than a fifth of a link's time.
	restFactor = 4
	// maxUnsent bounds the changes that wait for a name server. Beyond it, all the topics are sent.
	maxUnsent = 4096
)

// A link keeps one name server up to date, so a slow one holds up no other.
type link struct {
	r    *Registrar
	name string
	// remote is nil for the built-in name server.
	remote *remote
	// urgent asks for a registration now, and changed for one after the link's rest.
	urgent, changed wait.Signal
	end             context.CancelFunc

	// The registrar's lock guards the rest. tried is the version of the last attempt.
	tried int64
	// unsent names the topics that have changed since the last registration. It is nil if the next must list them all.
	unsent map[string]bool
	// unrouted is true while the name server has no room for some of the topics.
	unrouted bool
	// namedMaster is the master in the name server's last response.
	namedMaster wire.Node
	// err is why the last registration has failed.
	err error
	// contested is true while another node may have this one's id, and blockedSince is when one was first found to.
	contested    bool
	blockedSince time.Time
}

func (l *link) run(ctx context.Context) {
	defer l.remote.disconnect()
	for pause, rest := registerInterval, time.Duration(0); l.await(ctx, pause, rest); {
		began := time.Now()
		pause = l.attempt(ctx)
		rest = l.r.config.RetryInterval
		if !l.remote.isDown() {
			rest = min(rest, restFactor*time.Since(began))
		}
	}
}

// await returns true when the next attempt is due, and false once ctx ends.
func (l *link) await(ctx context.Context, pause, rest time.Duration) bool {
	due, rested := time.After(pause), time.After(rest)
	var changed wait.Signal
	for lost := l.remote.lost(); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-rested:
			changed = l.changed
		case <-lost:
			l.remote.disconnect()
			lost, due = nil, time.After(redialDelay)
		case <-changed:
			return true
		case <-l.urgent:
			return true
		case <-due:
			return true
		}
	}
	return false
}

// attempt brings the name server up to date, and returns how long that is good for.
func (l *link) attempt(ctx context.Context) time.Duration {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	fresh := false
	if l.remote == nil {
		l.syncBuiltin()
		if l.contested && l.r.role != nil {
			l.resolveBuiltin(ctx)
		}
	} else {
		// Apache's name server removes nodes in the background, so the end of an
		// earlier connection can undo the first registration on a new one.
		fresh = l.remote.isDown()
		l.syncRemote(ctx)
	}
	close(l.r.progress)
	l.r.progress = make(chan struct{})
	if l.r.role != nil && (fresh || l.err != nil || l.r.role.ID != wire.MasterID && l.namedMaster.Address == "") {
		return l.r.config.RetryInterval
	}
	return registerInterval
}

// syncBuiltin keeps the lock, so that no change of a topic comes between the copy and its use.
func (l *link) syncBuiltin() {
	switch r := l.r.registration(); {
	case l.r.closed:
	case r == nil:
		l.r.local.Unregister()
	default:
		master, err := l.registerBuiltin(r)
		// Beside other name servers, a node's own says nothing of who has the name.
		if err == nil && len(l.r.config.Namesrvs) == 0 {
			l.r.claim.begin()
			l.r.claim.confirm(time.Now())
		}
		l.recordResult(master, err)
	}
}

func (l *link) registerBuiltin(r *wire.Registration) (wire.Node, error) {
	if master, ok := l.r.local.Renew(r.Broker, r.ID); ok && l.unsent != nil {
		return master, nil
	}
	r.Topics, l.unsent = l.r.topics, map[string]bool{}
	return l.r.local.Register(*r, l.r.role.Store)
}

func (l *link) recordChange(topic string) {
	if l.unsent == nil || len(l.unsent) >= maxUnsent {
		l.unsent = nil
		return
	}
	l.unsent[topic] = true
}

// addTopics puts in r those that the name server needs, and reports whether they are only the changes.
func (l *link) addTopics(r *wire.Registration) (onlyChanges bool) {
	unsent := l.unsent
	l.unsent = map[string]bool{}
	if unsent == nil || !l.remote.inSync {
		r.Topics = maps.Clone(l.r.topics)
		return false
	}
	for name := range unsent {
		if topic, exists := l.r.topics[name]; exists {
			r.Topics[name] = topic
		} else {
			r.Deleted = append(r.Deleted, name)
		}
	}
	return true
}

// resolveBuiltin releases the lock while it asks the nodes that are in this one's way.
func (l *link) resolveBuiltin(ctx context.Context) {
	role := *l.r.role
	l.r.mu.Unlock()
	_ = l.resolveConflicts(ctx, builtin{l.r.local}, role) // the name server rejects this node for as long as they stay
	l.r.mu.Lock()
	l.contested = false
	l.syncBuiltin()
}

// syncRemote releases the lock while it uses the network.
func (l *link) syncRemote(ctx context.Context) {
	r, role, version, roles, began := l.r.registration(), l.r.role, l.r.version.Counter, l.r.roles, time.Now()
	onlyChanges := r != nil && l.addTopics(r)
	l.r.mu.Unlock()
	var response response
	var err error
	if r == nil {
		l.remote.unregister(ctx)
	} else {
		response, err = l.register(ctx, r, *role, onlyChanges)
	}
	l.remote.inSync = err == nil && response.inSync
	if onlyChanges && err == nil && !response.inSync {
		l.urgent.Raise()
	}
	l.r.mu.Lock()
	l.tried, l.contested = version, false
	if r == nil || roles != l.r.roles || l.r.closed || l.r.claim.failure() != nil {
		return
	}
	if err == nil {
		l.r.claim.confirm(began)
		l.logUnrouted(response.unrouted)
	} else if client.HasCode(err, wire.NameInUse) && role.Term == 0 {
		l.r.claim.restartIfUnconfirmed()
	}
	l.recordResult(response.master, err)
}

func (l *link) logUnrouted(why string) {
	switch {
	case why != "" && !l.unrouted:
		l.r.config.Logger.Error("some topics have no route; the others keep theirs", "namesrv", l.name, "error", why)
	case why == "" && l.unrouted:
		l.r.config.Logger.Info("all topics have routes again", "namesrv", l.name)
	}
	l.unrouted = why != ""
}

// register is called without the lock.
func (l *link) register(ctx context.Context, r *wire.Registration, role Role, onlyChanges bool) (response, error) {
	if err := l.resolveConflicts(ctx, l.remote, role); err != nil {
		return response{}, err
	}
	// The claim begins before anybody can see it.
	l.r.claim.begin()
	if err := l.r.claim.failure(); err != nil {
		return response{}, err
	}
	response, err := l.remote.register(ctx, r, role.Store, onlyChanges)
	if response.rival != "" {
		l.askAndJudge(ctx, role, role.ID, response.rival) // this gives up the name if the rival had it first
	}
	return response, err
}

// recordResult records the outcome of a registration. Name servers can disagree about the
// master for a while, and then the one that changed its mind last is believed.
func (l *link) recordResult(master wire.Node, err error) {
	l.recordBlocked(err)
	switch {
	case err != nil && l.err == nil:
		l.r.config.Logger.Warn("cannot register; trying again every second", "namesrv", l.name, "error", err)
	case err == nil && l.err != nil:
		l.r.config.Logger.Info("registered again", "namesrv", l.name)
	}
	news := master != l.namedMaster
	l.namedMaster, l.err = master, err
	if master.Address != "" && (news || !slices.ContainsFunc(l.r.links, func(other *link) bool { return other.namedMaster == l.r.master })) {
		l.r.master = master
	}
}

// recordBlocked ends the wait of a newcomer for a node that does not respond, and yet stays listed.
func (l *link) recordBlocked(err error) {
	l.contested = errors.Is(err, errBlocked) || client.HasCode(err, wire.NameInUse)
	if !l.contested {
		l.blockedSince = time.Time{}
		return
	}
	l.blockedSince = cmp.Or(l.blockedSince, time.Now())
	if !l.r.claim.isConfirmed() && time.Since(l.blockedSince) > maxBlocked {
		l.r.claim.giveUp(fmt.Errorf("the name server %s has had another node for %v (%w)", l.name, maxBlocked, err))
	}
}
