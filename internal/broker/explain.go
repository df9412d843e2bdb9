package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/explain"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// maxFates bounds the groups in one story, and maxCopies the retries and dead letters of one key that are looked at.
	maxFates, maxCopies = 256, 64
	// maxShownFilters bounds the different filters of one group that a story names.
	maxShownFilters = 4
)

// An ExplainRequest names messages by a key, a unique key or an offset id.
type ExplainRequest struct {
	Topic, Key string
	// Group, if set, is the only one to tell of.
	Group string
}

// Explain tells what has become of messages, for each group of their topic that the user may see. The oldest comes first.
// It returns none if no such message was ever stored here.
func (m Messages) Explain(ctx context.Context, user *auth.Principal, r ExplainRequest) (stories []explain.Story, err error) {
	t, err := m.findTopic(user, auth.Subscribe, []byte(r.Topic))
	if err != nil {
		return nil, err
	}
	if r.Key == "" || len(r.Key) > record.MaxPropertiesSize {
		return nil, errs.Invalid.Errorf("a key has 1 to %d bytes", record.MaxPropertiesSize)
	}
	e := explainer{state: m.state, topic: t, Teller: explain.Teller{Topic: t.Name(), Broker: m.config.Name, Now: m.store.Now()}}
	if err := e.chooseGroups(user, r.Group); err != nil {
		return nil, err
	}
	traces, err := e.find(ctx, r.Key)
	if err != nil {
		return nil, err
	}
	if len(traces) == 0 {
		return e.ofAbsent(ctx, r.Key)
	}
	for i := range traces {
		story, err := e.storyOf(ctx, &traces[i])
		if err != nil {
			return nil, err
		}
		stories = append(stories, story)
	}
	return stories, nil
}

// An explainer gathers the facts for one request.
type explainer struct {
	*state
	explain.Teller
	topic *topics.Topic
	// groups are sorted. There are moreGroups beyond the limit, and others that the user may not see unless seesAll.
	groups     []string
	moreGroups int
	seesAll    bool
}

func (e *explainer) chooseGroups(user *auth.Principal, only string) error {
	if only != "" {
		if err := checkGroup(user, only); err != nil {
			return err
		}
		if !e.groupExists(only) && e.consumers.Members(only) == nil {
			return errs.GroupNotFound.Errorf("group %s does not exist", only)
		}
		e.groups = []string{only}
		return nil
	}
	names := slices.DeleteFunc(e.groupsOf(e.topic.Topic), func(name string) bool { return checkGroup(user, name) != nil })
	e.groups, e.moreGroups, e.seesAll = names[:min(len(names), maxFates)], max(len(names)-maxFates, 0), user.Allow(auth.ListGroups, nil) == nil
	return nil
}

// find takes the key for an offset id if the message at that offset has it. A unique key can look like one.
func (e *explainer) find(ctx context.Context, key string) ([]store.Trace, error) {
	if host, logOffset, ok := record.ParseOffsetID(key); ok {
		trace, err := e.topic.TraceAt(ctx, logOffset)
		if err == nil && trace.StoreHost == host {
			return []store.Trace{trace}, nil
		} else if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return e.topic.Trace(ctx, key, explain.MaxStories)
}

func (e *explainer) storyOf(ctx context.Context, m *store.Trace) (explain.Story, error) {
	story := e.Message(m)
	if m.Stage != store.Queued {
		return story, nil
	}
	all := make([]*explain.Group, len(e.groups))
	for i, name := range e.groups {
		all[i] = e.describe(name, m)
		if err := e.locate(ctx, all[i], e.topic, m); err != nil {
			return story, err
		}
	}
	// A group moves on once its copy is submitted. If that were not found yet, the message would pass for consumed.
	if err := e.store.Sync(ctx); err != nil && e.store.Err() == nil && !e.config.isSlave() {
		return story, err
	}
	firstKey, _, _ := strings.Cut(story.Keys, " ") // A message of a batch may have no unique key.
	for _, g := range all {
		if err := e.findCopy(ctx, g, cmp.Or(story.UniqueKey, firstKey), m); err != nil {
			return story, err
		}
		story.Groups = append(story.Groups, e.Fate(m, g))
	}
	story.MoreGroups = e.moreGroups
	if len(e.groups) == 0 {
		e.Unread(&story, e.seesAll)
	}
	return story, nil
}

// ofAbsent tells of a message that has expired, or may have.
func (e *explainer) ofAbsent(ctx context.Context, key string) ([]explain.Story, error) {
	if e.store.LogStart() == 0 {
		return nil, nil
	}
	oldest := Status{Store: e.store, state: e.state}.OldestStoreTime(ctx)
	story, fates := e.Missing(oldest), []explain.Fate{}
	if _, logOffset, ok := record.ParseOffsetID(key); ok && logOffset < e.store.LogStart() {
		story = e.Gone(key, oldest)
	}
	for _, name := range e.groups {
		g := e.describe(name, nil)
		if err := e.findCopy(ctx, g, key, nil); err != nil {
			return nil, err
		}
		var lost int64
		for _, q := range e.topic.Queues() {
			lost += q.Lost(name)
		}
		if g.Copy != nil {
			story, fates = e.Outlived(g.Copy), append(fates, e.Fate(nil, g))
		} else if lost > 0 {
			fates = append(fates, explain.Lost(name, lost))
		}
	}
	story.Groups, story.MoreGroups = fates, e.moreGroups
	return []explain.Story{story}, nil
}

// findCopy looks for a group's newest retry or dead letter of a message, which is nil if it has expired.
func (e *explainer) findCopy(ctx context.Context, g *explain.Group, key string, original *store.Trace) error {
	group := g.Name
	var in *topics.Topic
	for _, name := range []string{record.RetryPrefix + group, record.PopRetryTopic(group, e.Topic), record.DeadLetterPrefix + group} {
		t := e.topics.Find([]byte(name))
		if t == nil || t.Topic == e.topic.Topic {
			continue
		}
		if key == "" {
			g.MayHaveCopy = g.MayHaveCopy || slices.ContainsFunc(t.Queues(), func(q *store.Queue) bool { return q.Visible() > 0 })
			continue
		}
		copies, err := t.Trace(ctx, key, maxCopies)
		if err != nil && t.Err() == nil {
			return err
		}
		for i := range copies {
			if c := &copies[i]; e.isCopy(c, original) && (g.Copy == nil || c.Handle > g.Copy.Handle) {
				g.Copy, in = c, t
			}
		}
	}
	if g.Copy == nil {
		return nil
	}
	g.Position = explain.Position{}
	if g.Copy.Stage != store.Queued {
		return nil
	}
	g.IsDeadLetter = strings.HasPrefix(in.Name(), record.DeadLetterPrefix)
	if g.IsDeadLetter {
		bookmark, _ := e.offsets.Get(record.RedriveGroup, in.Queues()[g.Copy.QueueID])
		g.IsDone, g.IsRedriven = g.Copy.QueueOffset < bookmark, slices.Contains(e.redriven(in)[g.Copy.QueueID], g.Copy.QueueOffset)
		return nil
	}
	e.checkRetriesAreRead(g, in)
	return e.locate(ctx, g, in, g.Copy)
}

// checkRetriesAreRead notes a retry from when the group used POP, which the broker forwards only to members that pull retries.
func (e *explainer) checkRetriesAreRead(g *explain.Group, retries *topics.Topic) {
	if e.config.isSlave() || g.Readers == 0 || !record.IsPopRetryTopic(retries.Name()) {
		return
	}
	if !e.pop.Pops(g.Name, e.topic.Topic) && !e.pullsRetries(g.Name) {
		g.Obstacle = fmt.Sprintf("It is in %s, and the group's members neither use POP nor pull retries.", retries.Name())
		g.Remedy = "Run a push consumer of the group, or one that uses POP, until it has come."
	}
}

// isCopy tells the copies of one message from those of others that have its key.
func (e *explainer) isCopy(c, original *store.Trace) bool {
	topic := string(c.Properties.Get(record.PropertyRetryTopic))
	if original == nil { // One that names no topic may be from another, which the user may not read.
		return topic == e.Topic
	}
	if topic != "" && topic != e.Topic {
		return false
	}
	// A client that sends a retry by itself names the original by its unique key.
	host, logOffset, isOffsetID := record.ParseOffsetID(string(c.Properties.Get(record.PropertyOriginID)))
	return c.Handle > original.LogOffset && (!isOffsetID || host != original.StoreHost || logOffset == original.LogOffset)
}

// describe gathers who reads the topic for a group, and with which filters.
func (e *explainer) describe(group string, m *store.Trace) *explain.Group {
	members, settings := e.consumers.Members(group), e.settings.Get(group)
	g := &explain.Group{
		Name: group, Members: len(members), Guests: e.pop.HasGuests(group, e.topic.Topic), IsBroadcast: e.consumers.Mode(group).IsBroadcast(),
		MaxAttempts: maxAttempts(settings), IsOrdered: settings.Orderly || e.locks.HoldsAny(group, time.Now()), Conflict: slices.Contains(e.consumers.Conflicts(group), e.Topic),
	}
	var subscriptions []groups.Subscription
	for _, member := range members {
		if own, ok := e.consumers.Membership(member.Conn, group, e.Topic); ok {
			g.Readers++
			subscriptions = append(subscriptions, own.Subscription)
		}
	}
	if meters := e.stats.Find(e.Topic, group); meters != nil && g.Readers == 0 {
		if last := meters.LastFilter(); last != nil {
			subscriptions = append(subscriptions, groups.Subscription{Type: last.Type, Expression: last.Expression})
		}
	}
	for _, s := range subscriptions {
		filter, err := e.filters.CompileExact(&s)
		if err != nil {
			g.Obstacle, g.Remedy = fmt.Sprintf("The broker refuses a member's filter: %v.", err), "Correct the consumer's subscription."
		} else if m != nil {
			g.Filters = addFilter(g.Filters, explain.Filter{IsSQL: s.IsSQL(), Expression: s.Expression, Selects: filter.Selects(m.Properties)})
		}
	}
	if !settings.MayConsume {
		g.Obstacle, g.Remedy = "Consuming is turned off for the group.", "Turn it on: see uringmq group alter --help"
	}
	return g
}

// addFilter keeps at least one filter that selects the message, and one that does not.
func addFilter(list []explain.Filter, f explain.Filter) []explain.Filter {
	isNewOutcome := !slices.ContainsFunc(list, func(known explain.Filter) bool { return known.Selects == f.Selects })
	if isNewOutcome || len(list) < maxShownFilters && !slices.Contains(list, f) {
		return append(list, f)
	}
	return list
}

// locate finds out where a group stands relative to a message of a topic's queue.
func (e *explainer) locate(ctx context.Context, g *explain.Group, t *topics.Topic, m *store.Trace) (err error) {
	q, offset := t.Queues()[m.QueueID], m.QueueOffset
	l := Groups{e.state}.queueLag(g.Name, q)
	if l.Oldest, err = q.Oldest(); err != nil {
		return err
	}
	from, to := q.Skipped(g.Name)
	g.Position = explain.Position{
		QueueID: q.ID(), HasOffset: l.HasCommitted, IsDone: offset < l.Committed, IsSkipped: from <= offset && offset < to,
		IsPulled: !l.IsPop && offset < l.Pulled, Behind: max(offset-l.FirstUnpulled(), 0),
		Uncommitted: max(min(offset, l.FirstUnpulled())-l.FirstUncommitted()-l.Acked, 0),
	}
	switch {
	case !e.permission.allows(topics.PermRead):
		g.Obstacle, g.Remedy = "The broker is not readable.", "Change its --permission."
	case t.Perm&topics.PermRead == 0:
		g.Obstacle, g.Remedy = fmt.Sprintf("Topic %s is not readable.", t.Name()), "Change its permission: see uringmq topic alter --help"
	case q.ID() >= t.ReadQueues:
		g.Obstacle, g.Remedy = fmt.Sprintf("Consumers read only the first %d queues of topic %s.", t.ReadQueues, t.Name()), "Give the topic its queues back: see uringmq topic alter --help"
	}
	if !g.IsDone {
		g.Lease, g.IsDone, err = e.pop.Lease(ctx, g.Name, q, offset)
	}
	return err
}
