package broker

import (
	"context"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxFetchWait is twice what stock clients ask for.
const maxFetchWait = 60 * time.Second

var errNotReadable = errs.Forbidden.Errorf("the broker is not readable: see its --permission")

// A FetchRequest asks for a queue's messages from an offset on.
type FetchRequest struct {
	GroupQueue
	From int64
	// Limits with 0 bytes take the default.
	Limits store.ReadLimits
	// MaxWait is how long the fetch may be parked while there is no message.
	MaxWait time.Duration

	// Consumed is the offset up to which the consumer is done, or negative. With Commits it becomes the group's offset.
	Consumed int64
	Commits  bool
	// CommitOnly says that the client will read no response.
	CommitOnly bool

	// Filter applies if HasFilter. Otherwise the one in the session's last heartbeat does.
	Filter    groups.Subscription
	HasFilter bool
	// MayBeSQL is for a client that calls every expression a list of tags.
	MayBeSQL bool
	// FilterVersion is the version of the subscription that the client has now, and ChecksTags says that it filters by tag again itself.
	FilterVersion int64
	ChecksTags    bool
}

// Fetch checks a request, commits the offset in it, and sets f up to read. It reads nothing, and never parks.
func (c *Consumer) Fetch(ctx context.Context, user *auth.Principal, r *FetchRequest, f *Fetch) error {
	// The count is taken before the reader, so a change that the reader misses ends the wait.
	f.Reset()
	f.consumer, f.interrupts = c, c.waiting.interrupts.Load()
	f.from, f.next, f.consumed, f.maxWait = r.From, r.From, r.Consumed, min(r.MaxWait, maxFetchWait)
	f.limits = store.ReadLimits{Count: min(r.Limits.Count, c.config.MaxPullMessages), Bytes: min(r.Limits.Bytes, store.DefaultReadBytes)}
	f.mayWait = f.maxWait > 0
	if err := c.admitFetch(user, r, f); err != nil {
		return err
	}
	f.admitted = f.queue.Mark()
	subscription, err := c.subscription(r, f)
	if err != nil {
		return err
	}
	if f.filter, err = c.compile(f.reader, &subscription); err != nil {
		return err
	}
	if generation := c.offsets.Generation(); f.reader.admittedIn != generation {
		if r.CommitOnly {
			return nil // The client could not hear of a redirect.
		}
		if err := c.checkPosition(f); err != nil || f.redirected {
			return err
		}
		f.reader.admittedIn = generation
		if r.Commits {
			_ = c.settings.Ensure(ctx, r.Group) // Retention waits for listed groups. A commit of its own tries again.
		}
	}
	// The commit counts now and only now: after a wait it would undo newer ones.
	if r.Commits && r.Consumed >= 0 && (max(r.Consumed, r.From) <= f.queue.Visible() || c.config.isSlave()) {
		return c.offsets.SetThrough(&f.reader.committed, r.Group, f.queue, r.Consumed)
	}
	return nil
}

// admitFetch finds the fetch's queue and reader, unless a right or a setting forbids it.
func (c *Consumer) admitFetch(user *auth.Principal, r *FetchRequest, f *Fetch) error {
	if err := checkGroup(user, r.Group); err != nil {
		return err
	}
	t, err := c.admitRead(user, r.Group, r.Topic)
	if err != nil {
		return err
	}
	if f.queue, err = t.Queue(r.QueueID); err != nil {
		return err
	}
	if err := checkReadable(t); err != nil {
		return err
	}
	f.reader = c.reader(r.Group, f.queue)
	return checkMayConsume(f.reader.settings)
}

// admitRead finds the topic that a group wants messages of.
func (c *Consumer) admitRead(user *auth.Principal, group string, topic []byte) (*topics.Topic, error) {
	if !c.permission.allows(topics.PermRead) {
		return nil, errNotReadable
	}
	if err := c.admitGroup(group); err != nil {
		return nil, err
	}
	return c.findTopic(user, auth.Subscribe, topic)
}

func checkReadable(t *topics.Topic) error {
	if t.Perm&topics.PermRead == 0 {
		return errs.Forbidden.Errorf("topic %s is not readable", t.Name())
	}
	return nil
}

func checkMayConsume(settings *groups.Config) error {
	if !settings.MayConsume {
		return errs.Forbidden.Errorf("group %s may not consume: its consumeEnable is false", settings.Name)
	}
	return nil
}

// checkPosition redirects a consumer whose offset was reset, or is from another history of the queue.
func (c *Consumer) checkPosition(f *Fetch) error {
	// A group gets no message for whose commit there is no room.
	if group := f.reader.group; !f.reader.member.IsBroadcast() && c.groupExists(group) {
		if err := c.offsets.Reserve(group, f.queue.Topic()); err != nil {
			return err
		}
	}
	if to, redirected := c.offsets.Admit(f.position()); redirected {
		f.logRedirect(to)
		f.next, f.redirected = to, true
	}
	return nil
}

// subscription is the one in the request, or else the one in the session's last heartbeat.
func (c *Consumer) subscription(r *FetchRequest, f *Fetch) (groups.Subscription, error) {
	reader := f.reader
	declared := reader.member.Subscription
	if r.HasFilter {
		// Taken for tags, SQL92 would skip all messages.
		switch own := r.Filter; {
		case !r.MayBeSQL || own.Expression == "*" || own.IsSQL():
		case reader.isMember && declared.Expression == own.Expression:
			return declared, nil
		case c.filters.CouldBeSQL(own.Expression):
			return own, errs.NoSubscription.Errorf("no heartbeat on this connection has said whether %.80q is tags or SQL92", own.Expression)
		}
		return r.Filter, nil
	}
	switch {
	case !reader.isMember:
		// Only a push consumer of a clustering group commits with its fetches.
		if r.Commits && r.Consumed > 0 {
			c.offsets.RedirectUnverified(r.Group, f.queue, r.From)
		}
		return declared, errs.NoSubscription.Errorf("no heartbeat on this connection has said how group %s subscribes to topic %s", r.Group, f.queue.Topic().Name())
	case reader.member.IsBroadcast() && !reader.settings.MayBroadcast:
		return declared, errs.Forbidden.Errorf("group %s may not broadcast: its consumeBroadcastEnable is false", r.Group)
	case declared.Version < r.FilterVersion && !declared.IsSQL() && r.ChecksTags:
		// Java raises the version at each rebalance, and may not get its heartbeat out for
		// 30 s. It filters by tag again, so it is safe to send it everything meanwhile.
		return groups.Subscription{}, nil
	case declared.Version < r.FilterVersion:
		return declared, errs.StaleSubscription.Errorf("the pull is newer than the last heartbeat of group %s", r.Group)
	}
	return declared, nil
}
