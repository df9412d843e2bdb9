package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/drain"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// count adds to r all the messages that somebody has yet to get. It reads none of them.
//
// Messages move meanwhile: from a queue to a retry's timer, and from a timer or a transaction to a queue. A retry is
// stored before its original is committed, so the pending messages are counted after the lags. One that has
// entered a queue in between is in neither count, but it has moved that queue's end.
func (d Drain) count(ctx context.Context, r *drain.Report, assumeRead []string) error {
	if err := d.sync(ctx); err != nil {
		return err
	}
	all, online := d.topics.All(), d.subscribers()
	slices.SortFunc(all, func(a, b *topics.Topic) int { return cmp.Compare(a.Name(), b.Name()) })
	var ends int64
	for _, t := range all {
		bounds, held := make([]QueueLag, len(t.Queues())), int64(0)
		for id, q := range t.Queues()[:len(bounds)] {
			oldest, err := q.Oldest()
			if err != nil {
				return err
			}
			end := q.Visible()
			bounds[id], held, ends = QueueLag{Queue: q, Oldest: oldest, End: end}, held+max(end-oldest, 0), ends+end
		}
		if held == 0 {
			continue
		}
		unknown := d.countUnread(r, t, bounds, online[t.Name()])
		if !slices.Contains(assumeRead, t.Name()) {
			for _, item := range unknown {
				item.Topic, item.Messages = t.Name(), held
				r.Add(item)
			}
		}
	}
	if err := d.sync(ctx); err != nil {
		return err
	}
	timers, halves := d.store.PendingByTopic()
	addPending(r, drain.Timers, timers)
	addPending(r, drain.Undecided, halves)
	if err := d.sync(ctx); err != nil {
		return err
	}
	if len(r.Left) == 0 && ends != d.sumOfEnds() {
		r.Add(drain.Item{Kind: drain.Moving})
	}
	return nil
}

// sync makes all that was submitted visible. A store that has stopped writing has nothing on the way.
func (d Drain) sync(ctx context.Context) error {
	if err := d.store.Sync(ctx); d.store.Err() == nil {
		return err
	}
	return nil
}

func (d Drain) sumOfEnds() (sum int64) {
	for _, t := range d.store.Topics() {
		for _, q := range t.Queues() {
			sum += q.Visible()
		}
	}
	return sum
}

// subscribers lists the online groups of each topic.
func (d Drain) subscribers() map[string][]string {
	byTopic := map[string][]string{}
	for _, group := range d.consumers.Names("") {
		for _, s := range d.consumers.Describe(group).Subscriptions {
			byTopic[s.Topic] = append(byTopic[s.Topic], group)
		}
	}
	return byTopic
}

// countUnread adds what each reader of a topic has yet to commit. It returns the readers whose offsets the broker does not have.
func (d Drain) countUnread(r *drain.Report, t *topics.Topic, bounds []QueueLag, online []string) (unknown []drain.Item) {
	name := t.Name()
	groups := slices.Concat(d.offsets.Groups(t.Topic), online)
	if owner, _, isRetry := record.SplitRetryTopic(name); isRetry && d.groupExists(owner) {
		groups = append(groups, owner)
	}
	isRedriven := slices.Contains(groups, record.RedriveGroup)
	slices.Sort(groups)
	groups = slices.DeleteFunc(slices.Compact(groups), isSystemGroup)
	add := func(item drain.Item, reader string) {
		if item.Topic, item.Messages = name, d.lagOf(reader, bounds); item.Messages > 0 {
			r.Add(item)
		}
	}
	for _, group := range groups {
		members := len(d.consumers.ClientIDs(group))
		if d.consumers.Mode(group).IsBroadcast() {
			unknown = append(unknown, drain.Item{Kind: drain.Broadcast, Group: group, Consumers: members})
		} else {
			add(drain.Item{Kind: drain.Lag, Group: group, Consumers: members}, group)
		}
	}
	switch owner, isDead := strings.CutPrefix(name, record.DeadLetterPrefix); {
	case len(groups) > 0 && !isRedriven:
	case isDead:
		if left := d.countLettersBeyond(t, record.RedriveGroup); left > 0 {
			r.Add(drain.Item{Kind: drain.DeadLetters, Topic: name, Group: owner, Messages: left})
		}
	case name == topics.Undecided:
		add(drain.Item{Kind: drain.GivenUp}, record.RedriveGroup)
	case len(groups) == 0 && name != topics.Trace && name != d.config.Name: // Traces and mqadmin's probes are for no consumer.
		unknown = append(unknown, drain.Item{Kind: drain.NoGroup})
	}
	return unknown
}

// lagOf counts from a queue's start where the group has no offset. It includes the queues that have left the route.
func (d Drain) lagOf(group string, bounds []QueueLag) (lag int64) {
	for _, b := range bounds {
		l := Groups(d).queueLag(group, b.Queue)
		if l.Committed > b.Queue.Visible() { // The offset is from an earlier topic of that name.
			l = QueueLag{}
		}
		l.Oldest, l.End = b.Oldest, b.End
		lag += l.Lag()
	}
	return lag
}

func addPending(r *drain.Report, kind drain.Kind, counts map[*store.Topic]int64) {
	for _, t := range slices.SortedFunc(maps.Keys(counts), func(a, b *store.Topic) int { return cmp.Compare(a.Name(), b.Name()) }) {
		group, _, _ := record.SplitRetryTopic(t.Name())
		r.Add(drain.Item{Kind: kind, Topic: t.Name(), Group: group, Messages: counts[t]})
	}
}
