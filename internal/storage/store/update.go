package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// ErrConflict means that a group was not where a Commit expected it.
var ErrConflict = errors.New("the group's position has changed")

// AnyPosition as a Commit's From makes it unconditional.
const AnyPosition = -1

// An Update is appends and commits that take one reservation, so a crash keeps all of them or none.
// Only in a store that has POP's leases does it add a frame that the first release cannot read.
type Update struct {
	Appends []Append
	Commits []Commit
}

// An Append is messages, or none, for one queue.
type Append struct {
	Queue    *Queue
	Messages []record.Message
	// Submit sets these to the offsets of the first message.
	QueueOffset, LogOffset int64
}

// A Commit moves a group's position in a queue to To, if it is at From. It ends the group's leases there.
type Commit struct {
	Group    string
	Queue    *Queue
	From, To int64
}

// Submit submits an update, and after an error nothing of it is stored. It is for a store
// without a broker, which has the offsets in a table of its own and would not see the commits.
func (s *Store) Submit(ctx context.Context, u Update) (receipt Receipt, err error) {
	if err := u.checkCommits(s); err != nil {
		return Receipt{}, err
	}
	all, err := u.outgoing(s)
	if err != nil {
		return Receipt{}, err
	}
	// Commits alone may use emergency space, because they are what lets retention free a full disk.
	p := priorityControl
	if reservationSize(all, nil) > 0 {
		p, err = priorityLocked, s.checkpointer.awaitRoom(ctx)
	} else if len(u.Commits) == 0 {
		err = invalid("an update needs at least one message or commit")
	}
	if err != nil {
		return Receipt{}, err
	}
	// The lock makes the check of a position and its change one step. It also keeps the
	// change out of a snapshot that is being written, which would repeat the old position after it.
	err = s.withLock(ctx, &s.catalog.mu, func() (err error) {
		receipt, err = s.catalog.update(ctx, p, all, u.Commits)
		return err
	})
	if err != nil {
		return Receipt{}, err
	}
	for i := range all {
		u.Appends[i].QueueOffset, u.Appends[i].LogOffset = all[i].position.QueueOffset, all[i].position.LogOffset
	}
	return receipt, nil
}

func (u Update) checkCommits(s *Store) error {
	seen := map[Commit]bool{}
	for _, c := range u.Commits {
		pair := Commit{Group: c.Group, Queue: c.Queue}
		switch err := checkGroup(c.Group); {
		case err != nil:
			return err
		case !s.owns(c.Queue):
			return invalid("the commit of group %s has no queue of this store", c.Group)
		case c.From < AnyPosition || c.To < 0:
			return invalid("group %s cannot move from %d to %d: a position is not negative", c.Group, c.From, c.To)
		case seen[pair]:
			return invalid("the update has two commits of group %s in queue %d of topic %s", c.Group, c.Queue.id, c.Queue.topic.name)
		}
		seen[pair] = true
	}
	return nil
}

func (u Update) outgoing(s *Store) ([]outgoing, error) {
	all := make([]outgoing, len(u.Appends))
	for i, a := range u.Appends {
		if !s.owns(a.Queue) {
			return nil, invalid("append %d of the update has no queue of this store", i)
		}
		for j := range a.Messages {
			if err := a.Messages[j].Check(); err != nil {
				return nil, err
			}
		}
		all[i] = newOutgoing(a.Queue, kindMessage, a.Messages, trailer{})
	}
	return all, nil
}

func (s *Store) owns(q *Queue) bool { return q != nil && q.topic.store == s }

// A topicChange is a change to the state of a topic or, if that is nil, of none.
type topicChange struct {
	topic *Topic
	Change
}

// update needs the lock.
func (c *Catalog) update(ctx context.Context, p priority, all []outgoing, commits []Commit) (Receipt, error) {
	changes, frames, err := c.changesFor(commits)
	if err != nil {
		return Receipt{}, err
	}
	for _, change := range changes {
		if err := c.table.checkStateRoom(change.topic, change.Change); err != nil {
			return Receipt{}, err
		}
		frames = extend(frames, kindState, change.topic.idOrZero(), change.appendTo)
	}
	if size, limit := reservationSize(all, frames), c.pipeline.MaxAppend(); size > limit {
		return Receipt{}, fmt.Errorf("%w: the update takes %d bytes when stored, but with this segment size one holds %d", record.ErrTooLarge, size, limit)
	}
	receipt, err := c.appender.appendIf(ctx, p, all, frames, func() error { return checkEnds(commits) })
	if err != nil {
		return Receipt{}, err
	}
	c.submitted.sweep(c.pipeline.Committer.IsCommitted)
	for _, change := range changes {
		c.submitted.add(change.topic, change.Change, receipt.end)
	}
	return receipt, nil
}

// changesFor fails unless every group is where its commit expects it. It also returns the frames that drop the groups' windows.
func (c *Catalog) changesFor(commits []Commit) (changes []topicChange, drops []control, err error) {
	seen := map[string]bool{}
	for _, commit := range commits {
		group, q := commit.Group, commit.Queue
		at, err := c.position(group, q)
		if err != nil {
			return nil, nil, err
		}
		if commit.From != AnyPosition && commit.From != at.offset {
			return nil, nil, fmt.Errorf("%w: group %s is at %d in queue %d of topic %s, not at %d", ErrConflict, group, at.offset, q.id, q.topic.name, commit.From)
		}
		// Lag and retention go by the listed groups.
		if listing := GroupKeyPrefix + group; !seen[group] && c.latest(nil, listing).Delete {
			changes = append(changes, topicChange{nil, Change{Key: listing, Value: defaultGroupSettings}})
		}
		seen[group] = true
		// The consumer has moved. A redirect that stayed would take it back at the broker's next start.
		if at.isRedirected {
			changes = append(changes, topicChange{nil, Change{Key: q.redirectKey(group), Delete: true}})
		}
		// Of a window and an offset the broker takes the one that is further, so a window would undo a move back.
		if at.hasWindow {
			drops = append(drops, dropFrames(q.windowKey(group))...)
		}
		changes = append(changes, topicChange{q.topic, Change{Key: q.OffsetKey(group), Value: strconv.FormatInt(commit.To, 10)}})
	}
	return changes, drops, nil
}

// checkEnds runs under the pipeline's lock. What a commit passes is then before it
// in the log, so no crash leaves a position beyond its queue's end.
func checkEnds(commits []Commit) error {
	for _, c := range commits {
		if q := c.Queue; c.To > q.next {
			return fmt.Errorf("%w: group %s cannot move to %d, since queue %d of topic %s ends at %d", ErrOutOfRange, c.Group, c.To, q.id, q.topic.name, q.next)
		}
	}
	return nil
}
