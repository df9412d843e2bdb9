// Package groups has the tables of consumer and producer groups: their members and subscriptions, which are not
// stored since clients repeat them in every heartbeat, and their settings and queue locks, which are state in the store's log.
package groups

import (
	"container/list"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
)

const (
	// MaxMemberships bounds the groups that one connection is in.
	MaxMemberships = 4096
	// MaxSubscriptions bounds the topics of one member in a group.
	MaxSubscriptions = 4096
	// memberTimeout is RocketMQ's: four heartbeats.
	memberTimeout = 120 * time.Second

	// The memory of a membership and of a subscription, without their text.
	membershipCost   = 1536
	subscriptionCost = 896
	// ownMemory is what a connection's memberships may take even if the quota is used up: enough for an ordinary client's.
	ownMemory = 6 << 10
)

// A Connection is one client's connection.
type Connection interface {
	comparable
	// GroupChanged tells the client to divide the group's queues again. It must not block.
	GroupChanged(group string)
}

// A Member is a member as its last heartbeat showed it.
type Member[M Connection] struct {
	Conn M
	ID   string
	Library
	Seen time.Time

	mode Mode
	pops bool
	// subscriptions are by topic. Each heartbeat brings a new map.
	subscriptions map[string]Subscription
	cost          int64
	// heartbeat is its element of the registry's list.
	heartbeat *list.Element
}

// A Library is the kind of a client.
type Library struct {
	Protocol, Language string
	// Version is the protocol's number for the release, if it has one.
	Version     int32
	VersionName string
}

// costOf counts an expression twice: the group has it too.
func costOf(clientID string, p *Declaration) int64 {
	cost := membershipCost + len(clientID) + len(p.Group) + len(p.Type) + len(p.Model) + len(p.FromWhere)
	for _, s := range p.Subscriptions {
		cost += subscriptionCost + len(s.Topic) + len(s.Type) + 2*len(s.Expression)
	}
	return int64(cost)
}

type membership[M Connection] struct {
	conn  M
	group string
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

// A Declaration is one group's part of a heartbeat. A producer's has only the name.
type Declaration struct {
	Group string `json:"groupName"`
	Mode
	Subscriptions []Subscription `json:"subscriptionDataSet"`
	// Pops says that the member is given no queues of its own, so it takes nothing from the others by leaving a topic out.
	Pops bool `json:"-"`
	// Conflicts is set only by Describe.
	Conflicts []string `json:"-"`
}

type group[M Connection] struct {
	// mode is that of the last heartbeat.
	mode    Mode
	members map[M]Member[M]
	// filters counts, by topic, the members that have each filter.
	filters map[string]map[filter]int
	// popping counts the members that consume by POP.
	popping int
}

type connection struct {
	clientID string
	groups   map[string]bool
	cost     int64
}

// A Registry is all the groups of one kind that have members.
type Registry[M Connection] struct {
	// Memory, if it is set before the first Join, bounds the memberships.
	Memory   *quota.Quota
	notifies bool

	mu     sync.RWMutex
	groups map[string]*group[M]
	byConn map[M]*connection
	// byClientID has the connection that last sent a heartbeat under each id.
	byClientID map[string]M
	// byTopic has the names of the groups that subscribe to each topic.
	byTopic map[string]map[string]bool
	// heartbeats has the memberships, the longest silent first.
	heartbeats list.List
}

// NewProducers returns a registry with no groups, whose members hear of no change.
func NewProducers[M Connection]() *Registry[M] {
	return &Registry[M]{groups: map[string]*group[M]{}, byConn: map[M]*connection{}, byClientID: map[string]M{}, byTopic: map[string]map[string]bool{}}
}

// NewConsumers returns a registry with no groups.
func NewConsumers[M Connection]() *Registry[M] {
	r := NewProducers[M]()
	r.notifies = true
	return r
}

// Joined is what a heartbeat has changed.
type Joined struct {
	// Resubscribed says that a member has changed its filters.
	Resubscribed bool
	// Conflicts are the topics that the group's Conflicts did not list before.
	Conflicts []string
}

// Join records a heartbeat. The members hear of it only if it changed them
// or their topics, since each answers a notice with a heartbeat of its own.
func (r *Registry[M]) Join(c Member[M], p Declaration) (Joined, error) {
	if len(p.Subscriptions) > MaxSubscriptions {
		return Joined{}, errs.Invalid.Errorf("group %s subscribes to more than %d topics", p.Group, MaxSubscriptions)
	}
	c.mode, c.pops, c.subscriptions, c.cost = p.Mode, p.Pops, make(map[string]Subscription, len(p.Subscriptions)), costOf(c.ID, &p)
	for _, s := range p.Subscriptions {
		c.subscriptions[s.Topic] = s
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m, g := r.byConn[c.Conn], r.groups[p.Group]
	if m == nil {
		m = &connection{groups: map[string]bool{}}
	}
	if g == nil {
		g = &group[M]{members: map[M]Member[M]{}, filters: map[string]map[filter]int{}}
	}
	before, known := g.members[c.Conn]
	growth := c.cost - before.cost
	if err := r.checkRoom(m, p.Group, growth); err != nil {
		if known { // It keeps what it had.
			before.Seen = c.Seen
			g.members[c.Conn] = before
			r.heartbeats.MoveToBack(before.heartbeat)
		}
		return Joined{}, err
	}
	r.Memory.Add(growth)
	m.cost += growth
	r.byConn[c.Conn], r.groups[p.Group] = m, g
	r.forgetClientID(c.Conn)
	m.clientID, m.groups[p.Group], r.byClientID[c.ID] = c.ID, true, c.Conn
	if known {
		c.heartbeat = before.heartbeat
		r.heartbeats.MoveToBack(c.heartbeat)
	} else {
		c.heartbeat = r.heartbeats.PushBack(membership[M]{c.Conn, p.Group})
	}

	resubscribed := !maps.EqualFunc(before.subscriptions, c.subscriptions, sameFilter)
	if known && !resubscribed && before.ID == c.ID && g.mode.IsBroadcast() == p.IsBroadcast() {
		g.members[c.Conn], g.mode = c, p.Mode
		return Joined{}, nil
	}
	conflicts := g.conflicts()
	g.members[c.Conn], g.mode = c, p.Mode
	r.count(p.Group, before, -1)
	r.count(p.Group, c, 1)
	sameTopics := maps.EqualFunc(before.subscriptions, c.subscriptions, func(_, _ Subscription) bool { return true })
	if !sameTopics || !known || before.ID != c.ID {
		r.notify(p.Group, g)
	}
	return Joined{known && resubscribed, slices.DeleteFunc(g.conflicts(), func(topic string) bool {
		_, isOld := slices.BinarySearch(conflicts, topic)
		return isOld
	})}, nil
}

func sameFilter(a, b Subscription) bool { return a == b || a.filter() == b.filter() }

func (r *Registry[M]) checkRoom(m *connection, group string, growth int64) error {
	if !m.groups[group] && len(m.groups) >= MaxMemberships {
		return errs.Invalid.Errorf("one connection can be in at most %d groups", MaxMemberships)
	}
	if err := r.Memory.Check(growth, quota.High); err != nil && m.cost+growth > ownMemory {
		return errs.NoMemory.Errorf("there is no memory for this member of group %s: %v", group, err)
	}
	return nil
}

// count adds a member's filters to the group's, or takes them away.
func (r *Registry[M]) count(name string, c Member[M], change int) {
	g := r.groups[name]
	if c.pops {
		g.popping += change
	}
	for topic, s := range c.subscriptions {
		if g.filters[topic] == nil {
			g.filters[topic] = map[filter]int{}
			if r.byTopic[topic] == nil {
				r.byTopic[topic] = map[string]bool{}
			}
			r.byTopic[topic][name] = true
		}
		counts, f := g.filters[topic], s.filter()
		counts[f] += change
		if counts[f] == 0 {
			delete(counts, f)
		}
		if len(counts) == 0 {
			delete(g.filters, topic)
			delete(r.byTopic[topic], name)
		}
		if len(r.byTopic[topic]) == 0 {
			delete(r.byTopic, topic)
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
	if id := r.byConn[m].clientID; r.byClientID[id] == m {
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
	if joined := r.byConn[m]; joined != nil {
		for name := range joined.groups {
			r.leave(m, name)
		}
	}
}

// Expire removes the members that have sent no heartbeat for too long.
func (r *Registry[M]) Expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.heartbeats.Len() > 0 {
		oldest := r.heartbeats.Front().Value.(membership[M])
		if now.Sub(r.groups[oldest.group].members[oldest.conn].Seen) <= memberTimeout {
			return
		}
		r.leave(oldest.conn, oldest.group)
	}
}

func (r *Registry[M]) leave(m M, name string) {
	joined := r.byConn[m]
	if joined == nil || !joined.groups[name] {
		return
	}
	delete(joined.groups, name)
	if len(joined.groups) == 0 {
		r.forgetClientID(m)
		delete(r.byConn, m)
	}
	g := r.groups[name]
	c := g.members[m]
	r.count(name, c, -1)
	r.heartbeats.Remove(c.heartbeat)
	r.Memory.Add(-c.cost)
	joined.cost -= c.cost
	delete(g.members, m)
	if len(g.members) == 0 {
		delete(r.groups, name)
	}
	r.notify(name, g)
}
