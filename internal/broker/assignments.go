package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// The value under this key is RequestMode.Shared.
const popModeKeyPrefix = offsets.PopModeKeyPrefix

// The strategies by which the broker can divide queues, under the names that Java's have.
const (
	inRuns = "AVG"
	inTurn = "AVG_BY_CIRCLE"
)

// A RequestMode says how the members of a group that ask for an assignment are to consume a topic. The zero value is to pull.
type RequestMode struct {
	Pop bool
	// Shared lets each member pop from the queues of so many other members too. With 0 or less, all pop from all.
	Shared int
}

// SetRequestMode returns once a group's mode is stored with the topic, and has the members ask again.
func (g Groups) SetRequestMode(ctx context.Context, user *auth.Principal, at GroupTopic, mode RequestMode) error {
	if err := checkGroup(user, at.Group); err != nil {
		return err
	}
	t, err := g.findTopic(user, auth.Subscribe, []byte(at.Topic))
	if err != nil {
		return err
	}
	switch {
	case !mode.Pop && !g.requestMode(at).Pop:
		return nil
	case g.config.isSlave():
		return errs.ErrIsSlave
	case strings.HasPrefix(at.Topic, record.RetryPrefix):
		return errs.Forbidden.Errorf("topic %s holds retries, which are always pulled", at.Topic)
	}
	if err := g.admitGroup(at.Group); err != nil {
		return err
	}
	if err := g.settings.Ensure(ctx, at.Group); err != nil {
		return err
	}
	// The room for the group's offsets in the topic covers its mode too.
	if err := g.offsets.Reserve(at.Group, t.Topic); err != nil {
		return err
	}
	change := store.Change{Key: popModeKeyPrefix + at.Group, Value: strconv.Itoa(mode.Shared), Delete: !mode.Pop}
	if _, err := g.store.Catalog().ChangeState(ctx, t.Topic, change); err != nil {
		return err
	}
	if err := g.store.Sync(ctx); err != nil {
		return err
	}
	for _, m := range g.consumers.Members(at.Group) {
		m.Conn.GroupChanged(at.Group)
	}
	return nil
}

func (g Groups) requestMode(at GroupTopic) (mode RequestMode) {
	if t := g.topics.Find([]byte(at.Topic)); t != nil {
		var value string
		value, mode.Pop = g.store.Catalog().StateValue(t.Topic, popModeKeyPrefix+at.Group)
		mode.Shared, _ = strconv.Atoi(value) // 0 if there is none
	}
	return mode
}

// An AssignRequest asks which of a topic's queues, on all brokers, a member of a group is to consume.
type AssignRequest struct {
	GroupTopic
	ClientID, Strategy string
	Broadcast          bool
}

// A BrokerQueue is one queue of a topic on some broker. An ID of -1 stands for all of that broker's.
type BrokerQueue struct {
	Broker string
	ID     int
}

// An Assignment has nil Queues if the broker cannot tell yet. The member then keeps what it has.
type Assignment struct {
	Pop    bool
	Queues []BrokerQueue
}

// Assign divides the queues as Apache's broker does, since the members of one group may ask either.
// Route returns how many readable queues of the topic each broker has.
func (g Groups) Assign(user *auth.Principal, r *AssignRequest, route func() (map[string]int, error)) (Assignment, error) {
	if err := cmp.Or(checkGroup(user, r.Group), user.Allow(auth.Subscribe, []byte(r.Topic)), g.admitGroup(r.Group)); err != nil {
		return Assignment{}, err
	}
	counts, err := route()
	if err != nil || len(counts) == 0 {
		return Assignment{}, err
	}
	mode, members := g.requestMode(r.GroupTopic), g.consumers.ClientIDs(r.Group)
	assigned := Assignment{Pop: mode.Pop && !r.Broadcast, Queues: []BrokerQueue{}}
	if assigned.Pop && (mode.Shared <= 0 || mode.Shared >= len(members)-1) {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			assigned.Queues = append(assigned.Queues, BrokerQueue{name, -1})
		}
		return assigned, nil
	}
	isAssigned := func(int, int) bool { return true }
	if !r.Broadcast {
		if r.Strategy != inRuns && r.Strategy != inTurn {
			return Assignment{}, errs.Invalid.Errorf("the broker divides queues by %s or %s, not by %.64q: leave clientRebalance on", inRuns, inTurn, r.Strategy)
		} else if len(members) == 0 {
			return Assignment{}, nil
		}
		isAssigned = division{r.Strategy, mode, len(members), slices.Index(members, r.ClientID)}.gives
	}
	total, index := 0, 0
	for _, count := range counts {
		total += count
	}
	if total > store.MaxQueues {
		return Assignment{}, errs.Invalid.Errorf("topic %s has %d queues, more than the %d that the broker divides", r.Topic, total, store.MaxQueues)
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		for id := range counts[name] {
			if isAssigned(index, total) {
				assigned.Queues = append(assigned.Queues, BrokerQueue{name, id})
			}
			index++
		}
	}
	return assigned, nil
}

// A division is one member's place in its group. The member is -1 if it is not in the group.
type division struct {
	strategy        string
	mode            RequestMode
	members, member int
}

// gives reports whether the member gets the queue at an index, of so many.
func (d division) gives(index, queues int) bool {
	switch {
	case d.member < 0:
		return false
	case !d.mode.Pop:
		return d.owner(index, queues) == d.member
	case d.members > queues:
		return index == d.member%queues
	}
	return (d.owner(index, queues)-d.member+d.members)%d.members <= d.mode.Shared
}

// owner is the member that would pull the queue. In runs, the first members get one more each if the queues do not divide evenly.
func (d division) owner(index, queues int) int {
	if d.strategy == inTurn {
		return index % d.members
	}
	short, longRuns := queues/d.members, queues%d.members
	if index < longRuns*(short+1) {
		return index / (short + 1)
	}
	return (index - longRuns) / short
}
