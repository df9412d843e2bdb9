package console

import (
	"github.com/uringmq/uringmq/internal/broker"
)

// The broker allows only letters, digits and a few signs in the names of topics and groups, so these rows need no escaping.
type (
	topicRow = broker.TopicSummary
	groupRow = broker.GroupSummary
	lagRow   = broker.LagSummary
)

var (
	topicColumns = columns[topicRow]{
		"name":      by(func(t *topicRow) string { return t.Name }),
		"queues":    by(func(t *topicRow) int { return t.Queues }),
		"messages":  by(func(t *topicRow) int64 { return t.Messages }),
		"rate":      by(func(t *topicRow) float64 { return t.Rate }),
		"byte_rate": by(func(t *topicRow) float64 { return t.ByteRate }),
		"groups":    by(func(t *topicRow) int { return t.Groups }),
		"lag":       by(func(t *topicRow) int64 { return t.Lag }),
	}
	groupColumns = columns[groupRow]{
		"name":         by(func(g *groupRow) string { return g.Name }),
		"members":      by(func(g *groupRow) int { return g.Members }),
		"rate":         by(func(g *groupRow) float64 { return g.Rate }),
		"lag":          by(func(g *groupRow) int64 { return g.Lag }),
		"dead_letters": by(deadLetters),
	}
	lagColumns = columns[lagRow]{
		"group":     by(func(l *lagRow) string { return l.Group }),
		"topic":     by(func(l *lagRow) string { return l.Topic }),
		"rate":      by(func(l *lagRow) float64 { return l.Rate }),
		"in_flight": by(func(l *lagRow) int64 { return l.InFlight }),
		"lag":       by(func(l *lagRow) int64 { return l.Lag }),
	}
)

func deadLetters(g *groupRow) int64 {
	if g.DeadLetters == nil {
		return 0
	}
	return *g.DeadLetters
}

// groupProblems are what the overview counts, and the list of groups can be narrowed to.
var groupProblems = map[string]func(*groupRow) bool{
	"abandoned":    func(g *groupRow) bool { return g.Lag > 0 && !g.IsOnline },
	"conflict":     func(g *groupRow) bool { return g.Conflict },
	"dead_letters": func(g *groupRow) bool { return deadLetters(g) > 0 },
}

// A view is what one user sees of a snapshot.
type view struct {
	topics *table[topicRow]
	groups *table[groupRow]
	lags   *table[lagRow]
	totals totals
}

type totals struct {
	// Topics leaves out the internal ones.
	Topics int   `json:"topics"`
	Groups int   `json:"groups"`
	Lag    int64 `json:"lag"`
	// Problems counts the groups that have each of groupProblems.
	Problems map[string]int `json:"problems"`
}

func newView(part *broker.Inventory, p period) *view {
	v := &view{
		topics: newTable(part.Topics, topicColumns, func(t *topicRow) string { return t.Name }, p),
		groups: newTable(part.Groups, groupColumns, func(g *groupRow) string { return g.Name }, p),
		lags:   newTable(part.Lags, lagColumns, func(l *lagRow) string { return l.Group + " " + l.Topic }, p),
		totals: totals{Groups: len(part.Groups), Problems: map[string]int{}},
	}
	for i := range part.Topics {
		if !part.Topics[i].IsInternal {
			v.totals.Topics++
		}
	}
	for i := range part.Groups {
		v.totals.Lag += part.Groups[i].Lag
		for problem, has := range groupProblems {
			if has(&part.Groups[i]) {
				v.totals.Problems[problem]++
			}
		}
	}
	return v
}

func (c *Console) view(q *query) (*view, error) {
	b, err := q.broker()
	if err != nil {
		return nil, err
	}
	return c.snapshots.view(q.ctx, b, q.user)
}

func (c *Console) topics(q *query) (page[topicRow], error) {
	v, err := c.view(q)
	if err != nil {
		return page[topicRow]{}, err
	}
	all := q.params.Get("show") == "all"
	return v.topics.page(q, func(t *topicRow) bool { return all || !t.IsInternal })
}

func (c *Console) groups(q *query) (page[groupRow], error) {
	v, err := c.view(q)
	if err != nil {
		return page[groupRow]{}, err
	}
	has := groupProblems[q.params.Get("show")]
	return v.groups.page(q, func(g *groupRow) bool { return has == nil || has(g) })
}

// lags lists those of one topic or one group if it is given. A name that the user may not see has none, like one that does not exist.
func (c *Console) lags(q *query) (page[lagRow], error) {
	v, err := c.view(q)
	if err != nil {
		return page[lagRow]{}, err
	}
	topic, group := q.params.Get("topic"), q.params.Get("group")
	return v.lags.page(q, func(l *lagRow) bool { return (topic == "" || l.Topic == topic) && (group == "" || l.Group == group) })
}
