package groups

import (
	"cmp"
	"maps"
	"slices"
)

// Members lists a group's members by id, the most recently seen of one id first.
func (r *Registry[M]) Members(name string) []Member[M] {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.groups[name]
	if g == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(g.members), func(a, b Member[M]) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), b.Seen.Compare(a.Seen))
	})
}

// ClientIDs lists a group's members, sorted. Clients divide queues by position
// in this list, so one that has reconnected must not be in it twice.
func (r *Registry[M]) ClientIDs(name string) (ids []string) {
	for _, c := range r.Members(name) {
		ids = append(ids, c.ID)
	}
	return slices.Compact(ids)
}

// Find returns the member that has a client id, in whichever group.
func (r *Registry[M]) Find(clientID string) (m M, ok bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	m, ok = r.byClientID[clientID]
	return m, ok
}

// A Membership is what one connection's last heartbeat said of a group and a topic.
type Membership struct {
	ClientID string
	Mode
	Subscription Subscription
}

// PushID is the client id of a clustering group's push consumer, which gets its positions from the broker, and otherwise empty.
func (m *Membership) PushID() string {
	if m.Type != "CONSUME_PASSIVELY" || m.IsBroadcast() {
		return ""
	}
	return m.ClientID
}

// Membership reports false unless the member is in the group, and subscribes to the topic.
func (r *Registry[M]) Membership(m M, name, topic string) (Membership, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.groups[name]
	if g == nil {
		return Membership{}, false
	}
	c := g.members[m]
	s, ok := c.subscriptions[topic]
	return Membership{c.ID, c.mode, s}, ok
}

// Mode returns how a group consumes, or the zero Mode if it has no member.
func (r *Registry[M]) Mode(name string) Mode {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if g := r.groups[name]; g != nil {
		return g.mode
	}
	return Mode{}
}

// Describe returns how a group consumes, and for each of its topics the subscription with the highest version.
func (r *Registry[M]) Describe(name string) Declaration {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.groups[name]
	if g == nil {
		return Declaration{Group: name}
	}
	newest := map[string]Subscription{}
	for _, c := range g.members {
		for topic, s := range c.subscriptions {
			if old, ok := newest[topic]; !ok || s.Version > old.Version {
				newest[topic] = s
			}
		}
	}
	return Declaration{Group: name, Mode: g.mode, Subscriptions: slices.Collect(maps.Values(newest)), Conflicts: g.conflicts()}
}

// Conflicts lists the topics that the members of a clustering group do not all filter alike, or not
// all subscribe to. Each queue has one member, so messages that only the others want reach nobody.
func (r *Registry[M]) Conflicts(name string) []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if g := r.groups[name]; g != nil {
		return g.conflicts()
	}
	return nil
}

func (g *group[M]) conflicts() (topics []string) {
	if g.mode.IsBroadcast() {
		return nil
	}
	for topic, counts := range g.filters {
		if allPop := g.popping == len(g.members); len(counts) > 1 || !allPop && !isUnanimous(counts, len(g.members)) {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics
}

func isUnanimous(counts map[filter]int, members int) bool {
	for _, count := range counts {
		return count == members
	}
	return false
}

// Names lists the groups that subscribe to a topic or, given "", all.
func (r *Registry[M]) Names(topic string) []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if topic == "" {
		return slices.Collect(maps.Keys(r.groups))
	}
	return slices.Collect(maps.Keys(r.byTopic[topic]))
}
