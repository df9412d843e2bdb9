package groups

import (
	"cmp"
	"maps"
	"slices"
)

// A FilterCount says how many of a group's members select the same messages of a topic.
type FilterCount struct {
	Topic string
	IsSQL bool
	// Expression is empty if it selects everything.
	Expression string
	Members    int
	// Conflict says that the group's other members select others, or do not subscribe to the topic.
	Conflict bool
}

// Filters lists the filters of a group's members, by topic and expression.
func (r *Registry[M]) Filters(name string) []FilterCount {
	list := r.unsortedFilters(name)
	slices.SortFunc(list, func(a, b FilterCount) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Expression, b.Expression))
	})
	return list
}

func (r *Registry[M]) unsortedFilters(name string) (list []FilterCount) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.groups[name]
	if g == nil {
		return nil
	}
	for topic, counts := range g.filters {
		conflict := !g.mode.IsBroadcast() && !isUnanimous(counts, len(g.members))
		for f, members := range counts {
			list = append(list, FilterCount{topic, f.isSQL, f.expression, members, conflict})
		}
	}
	return list
}

// Subscriptions lists those of the member's last heartbeat, by topic.
func (m *Member[M]) Subscriptions() []Subscription {
	return slices.SortedFunc(maps.Values(m.subscriptions), func(a, b Subscription) int { return cmp.Compare(a.Topic, b.Topic) })
}
