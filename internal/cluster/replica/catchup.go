package replica

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

// A node that is about to lead cannot tell from its own directory that it was emptied,
// or restored from an older copy. So it compares its log with the others', and first
// takes what a better one has.

// A report is what a node says of its copy.
type report struct {
	Set     string
	Node    Node
	History store.History
	// Term is that of the last leader with whose log it was aligned, or 0.
	Term int64
	// Blank says that it has never had a message, and Partial that it has yet to get a snapshot.
	Blank, Partial bool
	// Leads is the term that it leads, or 0.
	Leads int64
	// State and Revision are the newest that it has read from the ledger.
	State    State
	Revision int64
	Members  []membership
}

func (m *Member) report(s *store.Store) *report {
	file := m.roster.read()
	r := &report{
		Set: m.Set, Node: Node{m.Address, s.Incarnation()}, History: s.History(), Term: file.Term,
		Blank: s.LastStoreTime() == 0, Partial: !s.IsWhole(), State: file.State, Revision: file.Revision, Members: file.Members,
	}
	if l := m.leader.Load(); l != nil {
		r.Leads = l.term
	}
	return r
}

func (r *report) isEmpty() bool { return r.History.Start == r.History.End }

// isBetter reports whether r may have something committed that own lacks.
func (r *report) isBetter(own *report) bool {
	theirs, ours := r.History, own.History
	shared, related := ours.SharedWith(theirs)
	switch {
	case r.isEmpty() || r.Partial:
		return false
	case own.isEmpty():
		return true
	case theirs.Origin != ours.Origin:
		return own.Blank && !r.Blank
	case !related:
		return ours.End <= theirs.Start || r.Term > own.Term
	case theirs.End <= shared:
		return false
	case theirs.Committed > shared:
		return true
	case ours.End == shared:
		return true // whatever the terms: a node notes a term before it has caught up in it
	}
	return own.Term > 0 && r.Term > own.Term
}

// yieldTo says what a store must do before it can copy a better log. It gives up
// what it has committed itself, or has below keep, only if no message is among that.
func yieldTo(ctx context.Context, s *store.Store, keep int64, better store.History) (*store.Reshape, error) {
	own := s.History()
	own.Committed = max(own.Committed, keep)
	shared, related := own.SharedWith(better)
	if own.Origin != better.Origin && s.LastStoreTime() == 0 {
		own = store.History{}
	} else if related && own.Committed > shared && !s.HasMessagesFrom(ctx, shared) {
		own.Committed = shared
	}
	reshape, err := align(better, own)
	if reshape != nil && reshape.Origin != nil {
		reshape.WholeFrom = better.End
	}
	return reshape, err
}

// takeTail appends what giveTail sends, and returns once that is durable.
func takeTail(ctx context.Context, s *store.Store, c *conn) error {
	for {
		k, payload, err := c.receive()
		if err == nil {
			err = takeLog(ctx, s, k, payload)
		}
		if errors.Is(err, io.EOF) {
			return s.Sync(ctx)
		} else if err != nil {
			return errors.Join(err, s.Sync(ctx))
		}
	}
}

// takeLog takes a message with batches, or with a hole.
func takeLog(ctx context.Context, s *store.Store, k kind, payload []byte) error {
	var hole store.Hole
	if k == kindHole && json.Unmarshal(payload, &hole) == nil {
		return s.FollowHole(ctx, &hole)
	} else if k != kindLog {
		return errUnexpected(k)
	}
	h, stretch, err := parseLog(payload)
	if err == nil && len(stretch.Bytes) > 0 {
		err = s.Follow(ctx, stretch)
	}
	if err == nil {
		s.Agree(h.Committed, h.Start)
	}
	return err
}

// giveTail sends the log, as far as it goes now, to a node that is about to lead.
func giveTail(ctx context.Context, s *store.Store, c *conn, from int64) error {
	buffer, err := disk.NewBuffer(segment.MaxBatchSize)
	if err != nil {
		return err
	}
	defer buffer.Free()
	for end := s.Streamable(); from < end; {
		stretch, _, err := readLog(ctx, s, c, from, buffer.Bytes)
		if err == nil {
			err = c.sendLog(stretch, 0, 0)
		}
		if err != nil {
			return err
		}
		from = max(from, stretch.End())
	}
	return nil
}

// readLog is the store's ReadLog for a link. While damage is being mended the stretch is empty.
// Damage that stays is sent as a hole, for which the other node has to open its store again.
func readLog(ctx context.Context, s *store.Store, c *conn, from int64, buffer []byte) (stretch segment.Stretch, cold bool, err error) {
	stretch, cold, err = s.ReadLog(ctx, from, buffer)
	if errors.Is(err, store.ErrMending) {
		pause(ctx, retryPause/2)
		return segment.Stretch{}, false, ctx.Err()
	}
	if hole, ok := errors.AsType[*store.Hole](err); ok && c.version >= mendingVersion && sendJSON(c, kindHole, *hole) == nil {
		pause(ctx, retryPause) // closing at once could destroy it on its way
	}
	return stretch, cold, err
}
