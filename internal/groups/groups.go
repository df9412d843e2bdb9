// Package groups tracks the members and subscriptions of consumer groups, and
// the members of producer groups. Nothing here is stored: clients repeat it in
// every heartbeat.
package groups

import (
	"maps"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/remoting"
)

const (
	// MaxMemberships bounds the groups that one connection is in.
	MaxMemberships = 4096
	// MaxSubscriptions bounds the topics of one member in a group.
	MaxSubscriptions = 4096
	// memberTimeout is RocketMQ's: four heartbeats.
	memberTimeout = 120 * time.Second
)

// A Member is one client's connection.
type Member interface {
	comparable
	// GroupChanged tells the client to divide the group's queues again. It must not block.
	GroupChanged(group string)
}

// A Client is a member as its last heartbeat showed it.
type Client[M Member] struct {
	Member       M
	ID, Language string
	Version      int32
	Seen         time.Time

	mode Mode
	// subscriptions are by topic. Each heartbeat brings a new map.
	subscriptions map[string]Subscription
}

// A Mode is how a group consumes, in RocketMQ's words.
type Mode struct {
	Type      string `json:"consumeType,omitempty"`
	Model     string `json:"messageModel,omitempty"`
	FromWhere string `json:"consumeFromWhere,omitempty"`
}

// IsBroadcast reports whether each member consumes every queue, and keeps its own offsets.
func (m Mode) IsBroadcast() bool { return m.Model == "BROADCASTING" }

// StartsAtTime reports whether a group with no offset wants to start at a time of its own choice.
func (m Mode) StartsAtTime() bool { return m.FromWhere == "CONSUME_FROM_TIMESTAMP" }

// A Part is one group's part of a heartbeat. A producer's has only the name.
type Part struct {
	Group string `json:"groupName"`
	Mode
	Subscriptions []Subscription `json:"subscriptionDataSet"`
	// Conflicts is set only by Describe.
	Conflicts []string `json:"-"`
}

type group[M Member] struct {
	// mode is that of the last heartbeat.
	mode    Mode
	members map[M]Client[M]
	// filters counts, by topic, the members that have each filter.
	filters map[string]map[filter]int
}

type member struct {
	clientID string
	groups   map[string]bool
}

// A Registry is all the groups of one kind that have members.
type Registry[M Member] struct {
	notifies bool

	mu       sync.RWMutex
	groups   map[string]*group[M]
	byMember map[M]*member
	// byClientID has the connection that last sent a heartbeat under each id.
	byClientID map[string]M
}

// NewProducers returns a registry with no groups, whose members hear of no change.
func NewProducers[M Member]() *Registry[M] {
	return &Registry[M]{groups: map[string]*group[M]{}, byMember: map[M]*member{}, byClientID: map[string]M{}}
}

// NewConsumers returns a registry with no groups.
func NewConsumers[M Member]() *Registry[M] {
	r := NewProducers[M]()
	r.notifies = true
	return r
}

// Join records a heartbeat, and reports whether a member has changed its filters. The members hear
// of it only if it changed them or their topics, since each answers a notice with a heartbeat of its own.
func (r *Registry[M]) Join(c Client[M], p Part) (resubscribed bool, err error) {
	if len(p.Subscriptions) > MaxSubscriptions {
		return false, remoting.Errorf(remoting.BadParameter, "group %s subscribes to more than %d topics", p.Group, MaxSubscriptions)
	}
	c.mode, c.subscriptions = p.Mode, make(map[string]Subscription, len(p.Subscriptions))
	for _, s := range p.Subscriptions {
		c.subscriptions[s.Topic] = s
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.byMember[c.Member]
	if m == nil {
		m = &member{groups: map[string]bool{}}
		r.byMember[c.Member] = m
	} else if !m.groups[p.Group] && len(m.groups) >= MaxMemberships {
		return false, remoting.Errorf(remoting.BadParameter, "one connection can be in at most %d groups", MaxMemberships)
	}
	r.forgetClientID(c.Member)
	m.clientID, m.groups[p.Group], r.byClientID[c.ID] = c.ID, true, c.Member

	g := r.groups[p.Group]
	if g == nil {
		g = &group[M]{members: map[M]Client[M]{}, filters: map[string]map[filter]int{}}
		r.groups[p.Group] = g
	}
	before, known := g.members[c.Member]
	g.members[c.Member], g.mode = c, p.Mode
	resubscribed = !maps.EqualFunc(before.subscriptions, c.subscriptions, func(a, b Subscription) bool { return a.filter() == b.filter() })
	if resubscribed {
		g.count(before, -1)
		g.count(c, 1)
	}
	sameTopics := maps.EqualFunc(before.subscriptions, c.subscriptions, func(_, _ Subscription) bool { return true })
	if !sameTopics || !known || before.ID != c.ID {
		r.notify(p.Group, g)
	}
	return known && resubscribed, nil
}

// count adds a member's filters to the group's, or takes them away.
func (g *group[M]) count(c Client[M], change int) {
	for topic, s := range c.subscriptions {
		if g.filters[topic] == nil {
			g.filters[topic] = map[filter]int{}
		}
		counts, f := g.filters[topic], s.filter()
		counts[f] += change
		if counts[f] == 0 {
			delete(counts, f)
		}
		if len(counts) == 0 {
			delete(g.filters, topic)
		}
	}
}

func (r *Registry[M]) notify(name string, g *group[M]) {
	if r.notifies && !g.mode.IsBroadcast() {
		for m := range g.members {
			m.GroupChanged(name)
		}
	}
}

func (r *Registry[M]) forgetClientID(m M) {
	if id := r.byMember[m].clientID; r.byClientID[id] == m {
		delete(r.byClientID, id)
	}
}

// Leave takes a member out of one group.
func (r *Registry[M]) Leave(m M, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leave(m, name)
}

// LeaveAll takes a member out of every group.
func (r *Registry[M]) LeaveAll(m M) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if joined := r.byMember[m]; joined != nil {
		for name := range joined.groups {
			r.leave(m, name)
		}
	}
}

// Expire removes the members that have sent no heartbeat for too long.
func (r *Registry[M]) Expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, g := range r.groups {
		for m, client := range g.members {
			if now.Sub(client.Seen) > memberTimeout {
				r.leave(m, name)
			}
		}
	}
}

func (r *Registry[M]) leave(m M, name string) {
	joined := r.byMember[m]
	if joined == nil || !joined.groups[name] {
		return
	}
	if delete(joined.groups, name); len(joined.groups) == 0 {
		r.forgetClientID(m)
		delete(r.byMember, m)
	}
	g := r.groups[name]
	g.count(g.members[m], -1)
	delete(g.members, m)
	if len(g.members) == 0 {
		delete(r.groups, name)
	}
	r.notify(name, g)
}
