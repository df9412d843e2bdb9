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
	// period is the time between registrations when nothing happens.
	period = 10 * time.Second
	// retryPause is that time while something is amiss.
	retryPause = time.Second
	// redialPause follows the loss of a connection.
	redialPause = 100 * time.Millisecond
	// restFactor keeps a stream of new topics from using more than a fifth of a link's time.
	restFactor = 4
	// maxUnsent bounds the changes that wait for a name server. Beyond it, all the topics are sent.
	maxUnsent = 4096
)

// A link keeps one name server up to date, so a slow one holds up no other.
type link struct {
	*Registrar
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
	// told is the master in the name server's last answer.
	told    wire.Node
	failing bool
	// contested is true while another node may have this one's place, and blockedSince is when one was first found to.
	contested    bool
	blockedSince time.Time
}

func (l *link) run(ctx context.Context) {
	defer l.remote.hangUp()
	for pause, rest := period, time.Duration(0); l.await(ctx, pause, rest); {
		began := time.Now()
		pause = l.attempt(ctx)
		if rest = min(restFactor*time.Since(began), retryPause); l.remote.isDown() {
			rest = retryPause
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
			l.remote.hangUp()
			lost, due = nil, time.After(redialPause)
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
	l.mu.Lock()
	defer l.mu.Unlock()
	fresh := false
	if l.remote == nil {
		l.tellBuiltin()
		if l.contested && l.role != nil {
			l.contestBuiltin(ctx)
		}
	} else {
		// Apache's name server removes nodes in the background, so the end of an
		// earlier connection can undo the first registration on a new one.
		fresh = l.remote.isDown()
		l.tellRemote(ctx)
	}
	close(l.progress)
	l.progress = make(chan struct{})
	if l.role != nil && (fresh || l.failing || l.role.ID != wire.MasterID && l.told.Address == "") {
		return retryPause
	}
	return period
}

// tellBuiltin keeps the lock, so that no change of a topic comes between the copy and its use.
func (l *link) tellBuiltin() {
	switch r := l.registration(); {
	case l.closed:
	case r == nil:
		l.local.Unregister()
	default:
		master, err := l.registerBuiltin(r)
		// Beside other name servers, a node's own says nothing of who has the name.
		if err == nil && len(l.config.Namesrvs) == 0 {
			l.since, l.confirmed = cmp.Or(l.since, time.Now()), time.Now()
		}
		l.note(master, err)
	}
}

func (l *link) registerBuiltin(r *wire.Registration) (wire.Node, error) {
	if master, ok := l.local.Renew(r.Broker, r.ID); ok && l.unsent != nil {
		return master, nil
	}
	r.Topics, l.unsent = l.topics, map[string]bool{}
	return l.local.Register(*r, l.role.Store)
}

func (l *link) noteChange(topic string) {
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
		r.Topics = maps.Clone(l.topics)
		return false
	}
	for name := range unsent {
		if topic, exists := l.topics[name]; exists {
			r.Topics[name] = topic
		} else {
			r.Deleted = append(r.Deleted, name)
		}
	}
	return true
}

// contestBuiltin releases the lock while it asks the nodes that are in this one's way.
func (l *link) contestBuiltin(ctx context.Context) {
	role := *l.role
	l.mu.Unlock()
	_ = l.makeWay(ctx, builtin{l.local}, role) // the name server refuses for as long as they stay
	l.mu.Lock()
	l.contested = false
	l.tellBuiltin()
}

// tellRemote releases the lock while it uses the network.
func (l *link) tellRemote(ctx context.Context) {
	r, role, version, roles, began := l.registration(), l.role, l.version.Counter, l.roles, time.Now()
	onlyChanges := r != nil && l.addTopics(r)
	l.mu.Unlock()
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
	l.mu.Lock()
	l.tried, l.contested = version, false
	if r == nil || roles != l.roles || l.closed || l.err != nil {
		return
	}
	if err == nil {
		l.confirmed = began
		l.noteUnrouted(response.unrouted)
	} else if client.HasCode(err, wire.NameInUse) && l.confirmed.IsZero() && role.Term == 0 {
		l.since = time.Now() // whoever won the race to register came first
	}
	l.note(response.master, err)
}

func (l *link) noteUnrouted(why string) {
	switch {
	case why != "" && !l.unrouted:
		l.config.Logger.Error("some topics have no route; the others keep theirs", "namesrv", l.name, "error", why)
	case why == "" && l.unrouted:
		l.config.Logger.Info("all topics have routes again", "namesrv", l.name)
	}
	l.unrouted = why != ""
}

// register is called without the lock.
func (l *link) register(ctx context.Context, r *wire.Registration, role Role, onlyChanges bool) (response, error) {
	if err := l.makeWay(ctx, l.remote, role); err != nil {
		return response{}, err
	}
	// The claim begins before anybody can see it.
	l.mu.Lock()
	l.since = cmp.Or(l.since, time.Now())
	err := l.err
	l.mu.Unlock()
	if err != nil {
		return response{}, err
	}
	response, err := l.remote.register(ctx, r, role.Store, onlyChanges)
	if response.rival != "" {
		l.confront(ctx, role, role.ID, response.rival) // which gives up the name if that is the rival's
	}
	return response, err
}

// note takes the outcome of a registration. Name servers can disagree about the
// master for a while, and then the one that changed its mind last is believed.
func (l *link) note(master wire.Node, err error) {
	l.noteBlocked(err)
	switch {
	case err != nil && !l.failing:
		l.config.Logger.Warn("cannot register; trying again every second", "namesrv", l.name, "error", err)
	case err == nil && l.failing:
		l.config.Logger.Info("registered again", "namesrv", l.name)
	}
	news := master != l.told
	l.told, l.failing = master, err != nil
	if master.Address != "" && (news || !slices.ContainsFunc(l.links, func(other *link) bool { return other.told == l.master })) {
		l.master = master
	}
}

// noteBlocked ends the wait of a newcomer for a node that does not answer it, and yet stays listed.
func (l *link) noteBlocked(err error) {
	l.contested = errors.Is(err, errBlocked) || client.HasCode(err, wire.NameInUse)
	if !l.contested {
		l.blockedSince = time.Time{}
		return
	}
	l.blockedSince = cmp.Or(l.blockedSince, time.Now())
	if l.confirmed.IsZero() && time.Since(l.blockedSince) > maxBlocked {
		l.giveUp(fmt.Errorf("the name server %s has had another node for %v (%w)", l.name, maxBlocked, err))
	}
}
