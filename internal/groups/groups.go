// Package groups tracks the members and subscriptions of consumer groups.
// Nothing here is stored: clients repeat it in every heartbeat.
package groups

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/remoting"
)

const (
	// MaxMemberships bounds the groups that one connection is in.
	MaxMemberships = 4096
	// MaxSubscriptions bounds the topics of one group.
	MaxSubscriptions = 4096
	// memberTimeout is RocketMQ's: four heartbeats.
	memberTimeout = 120 * time.Second
)

// A Member is one client's connection.
type Member interface {
	// GroupChanged tells the client to divide the group's queues again. It must not block.
	GroupChanged(group string)
}

// A Consumer is one group's part of a heartbeat.
type Consumer struct {
	Group         string         `json:"groupName"`
	Subscriptions []Subscription `json:"subscriptionDataSet"`
}

type membership struct {
	clientID string
	seen     time.Time
}

type group struct {
	members       map[Member]membership
	subscriptions map[string]Subscription
}

// A Registry is all the groups that have members.
type Registry struct {
	mu       sync.RWMutex
	groups   map[string]*group
	byMember map[Member]map[string]bool
}

// NewRegistry returns a registry with no groups.
func NewRegistry() *Registry {
	return &Registry{groups: map[string]*group{}, byMember: map[Member]map[string]bool{}}
}

// Join records a heartbeat. The members hear of it only if it changed them or
// their topics, since each answers a notice with a heartbeat of its own.
func (r *Registry) Join(m Member, clientID string, c Consumer, now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(c.Subscriptions) > MaxSubscriptions {
		return remoting.Errorf(remoting.BadParameter, "group %s subscribes to more than %d topics", c.Group, MaxSubscriptions)
	}
	if joined := r.byMember[m]; joined == nil {
		r.byMember[m] = map[string]bool{}
	} else if !joined[c.Group] && len(joined) >= MaxMemberships {
		return remoting.Errorf(remoting.BadParameter, "one connection can be in at most %d groups", MaxMemberships)
	}
	g := r.groups[c.Group]
	if g == nil {
		g = &group{members: map[Member]membership{}}
		r.groups[c.Group] = g
	}
	before, known := g.members[m]
	changed := !known || before.clientID != clientID
	g.members[m], r.byMember[m][c.Group] = membership{clientID, now}, true

	subscriptions := map[string]Subscription{}
	for _, s := range c.Subscriptions {
		if old, ok := g.subscriptions[s.Topic]; !ok {
			changed = true
		} else if old.Version >= s.Version {
			s = old
		}
		subscriptions[s.Topic] = s
	}
	changed = changed || len(subscriptions) != len(g.subscriptions)
	if g.subscriptions = subscriptions; changed {
		g.notify(c.Group)
	}
	return nil
}

func (g *group) notify(name string) {
	for m := range g.members {
		m.GroupChanged(name)
	}
}

// Leave takes a member out of one group.
func (r *Registry) Leave(m Member, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leave(m, name)
}

// LeaveAll takes a member out of every group.
func (r *Registry) LeaveAll(m Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.byMember[m] {
		r.leave(m, name)
	}
	delete(r.byMember, m)
}

// Expire removes the members that have sent no heartbeat for too long.
func (r *Registry) Expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, g := range r.groups {
		for m, membership := range g.members {
			if now.Sub(membership.seen) > memberTimeout {
				r.leave(m, name)
			}
		}
	}
}

func (r *Registry) leave(m Member, name string) {
	if !r.byMember[m][name] {
		return
	}
	delete(r.byMember[m], name)
	g := r.groups[name]
	if delete(g.members, m); len(g.members) == 0 {
		delete(r.groups, name)
	}
	g.notify(name)
}

// ClientIDs lists a group's members, sorted. Clients divide queues by position
// in this list, so one that has reconnected must not be in it twice.
func (r *Registry) ClientIDs(name string) []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	ids := map[string]bool{}
	if g := r.groups[name]; g != nil {
		for _, m := range g.members {
			ids[m.clientID] = true
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

// Subscription returns a group's filter on a topic.
func (r *Registry) Subscription(name, topic string) (s Subscription, ok bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if g := r.groups[name]; g != nil {
		s, ok = g.subscriptions[topic]
	}
	return s, ok
}
