package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/segment"
)

// The names of the packages below the store that replication needs.
type (
	// Batches are whole batches from one segment of the log, as a leader streams them.
	Batches = segment.BatchRange
	// An Origin identifies a store. All its replicas have the same.
	Origin = segment.Origin
)

const (
	// MaxBatchSize is the size of the largest batch, and of the buffer that ReadLog needs.
	MaxBatchSize = segment.MaxBatchSize
	// Unlimited lets SetReplicated commit all that is durable.
	Unlimited = flush.Unlimited
)

// Replication says what role a store has among its replicas. It changes only at
// an Open. The zero value commits whatever is durable.
type Replication struct {
	// WaitsForReplicas commits only as far as SetReplicated allows, and streams batches as they are being written.
	WaitsForReplicas bool
	// Follows takes batches from Follow and nothing else, and expires what its leader has.
	Follows bool
	// Realign, if set, is done first, by a store that follows.
	Realign *Realignment
	// Peers, if set, lists the other replicas, from which damage is repaired.
	Peers func() []Peer
	// AdmitExtended, if set, fails while a replica could not read the frames of POP or of a recall.
	AdmitExtended func() error
}

// The Replicator is the store's side of replication. A leader reads its log through it and says
// how far the followers have come. A follower appends its leader's batches through it.
type Replicator struct {
	*core
	damage       *damageTracker
	epochs       *epochList
	queues       *queueTable
	checkpointer *checkpointer
	agreement    *agreement
	snapshotter  *snapshotter

	// replicated is how far the log is on as many replicas as an acknowledgement needs.
	replicated atomic.Int64
}

// Incarnation changes whenever the directory's log is replaced.
func (r *Replicator) Incarnation() uint64 { return r.log.Manifest.Incarnation() }

// IsWhole is false for a follower that has yet to receive a snapshot of what expired before it began.
func (r *Replicator) IsWhole() bool {
	return r.pipeline.Committer.Durable() >= r.log.Manifest.CompleteFrom()
}

// Committed is the end of what readers may see.
func (r *Replicator) Committed() int64 { return r.pipeline.Committer.Committed() }

// AwaitCommitted returns once Committed has reached offset.
func (r *Replicator) AwaitCommitted(ctx context.Context, offset int64) error {
	return r.pipeline.Committer.AwaitCommitted(ctx, offset)
}

// Durable returns the end of what is durable on this node, and whether more is waiting for the disk.
func (r *Replicator) Durable() (end int64, behind bool) {
	end = r.pipeline.Committer.Durable()
	return end, end < r.pipeline.Reserved()
}

// History describes the log, up to Streamable.
func (r *Replicator) History() History {
	h := History{Origin: r.log.Origin(), Start: r.log.Start(), Committed: r.agreement.end(), End: r.Streamable()}
	r.pipeline.Committer.WithApplyLock(func(int64) { h.Epochs = slices.Clone(r.epochs.list) })
	h.Committed = min(h.Committed, h.End)
	return h
}

// HasMessagesFrom reports whether the log may have a message, pending or not, from a batch boundary on.
func (r *Replicator) HasMessagesFrom(ctx context.Context, offset int64) bool {
	if r.enter() != nil {
		return true
	}
	defer r.leave()
	damaged := false
	return offset < r.log.Start() || r.log.Reader.Scan(ctx, offset, r.pipeline.Committer.Durable(), visitor{
		frame: func(_ int64, f segment.Frame) error {
			if hasRecord(f.Kind()) {
				return errFound
			}
			return nil
		},
		damage: func(segment.Range, []byte) { damaged = true },
	}) != nil || damaged
}

// The leader's side.

// SetReplicated lets a leader that waits for its replicas commit up to limit, and says how far its log is on enough of them.
func (r *Replicator) SetReplicated(limit, replicated int64) {
	r.replicated.Store(replicated)
	r.pipeline.Committer.LimitCommits(limit)
}

// IsReplicated reports whether an acknowledged append is also on enough replicas.
func (r *Replicator) IsReplicated(receipt Receipt) bool {
	return !r.options.WaitsForReplicas || receipt.end <= r.replicated.Load()
}

// Quiesce ends the log where it is, so that followers can have all of it, and returns once that is committed.
func (r *Replicator) Quiesce(ctx context.Context) error {
	if err := r.pipeline.Quiesce(ctx); err != nil {
		return err
	}
	return r.pipeline.Sync(ctx, r.pipeline.Committer.Applied())
}

// Abandon ends all appends and commits with err, for a node that no longer leads.
func (r *Replicator) Abandon(err error) { r.pipeline.Abandon(err) }

// RequestSnapshot has a leader repeat its topics, its state and its queues' ends in the log.
func (r *Replicator) RequestSnapshot() { r.snapshotter.request() }

// Streamable is the end of what ReadLog returns.
func (r *Replicator) Streamable() int64 {
	if r.options.WaitsForReplicas {
		return r.pipeline.Submitted()
	}
	return r.pipeline.Committer.Committed()
}

// AwaitStreamable returns once Streamable has reached offset.
func (r *Replicator) AwaitStreamable(ctx context.Context, offset int64) error {
	if r.options.WaitsForReplicas {
		return r.pipeline.AwaitSubmitted(ctx, offset)
	}
	return r.pipeline.Committer.AwaitCommitted(ctx, offset)
}

// ReadLog returns the batches from a boundary below Streamable on, and whether
// they had to come from the device. Buffer is aligned, and has MaxBatchSize bytes.
// At damage the error is ErrRepairing, and then a *Hole if the damage stays.
func (r *Replicator) ReadLog(ctx context.Context, from int64, buffer []byte) (batches Batches, cold bool, err error) {
	if err := r.enter(); err != nil {
		return batches, false, err
	}
	defer r.leave()
	limit := r.Streamable()
	if batches, err = r.log.Reader.BatchRangeAt(from); err != nil || r.pipeline.Tail.CopyBatches(&batches, limit, buffer) {
		return batches, false, err
	}
	limit = min(limit, r.pipeline.Committer.Applied())
	if err = r.log.Reader.ReadBatches(ctx, &batches, limit, buffer); errors.Is(err, segment.ErrCorrupt) && batches.Offset < limit {
		err = r.holeAt(ctx, batches, limit, buffer)
	}
	return batches, true, err
}

// The follower's side.

// Follow appends batches of the leader's log. If their segment differs from the one that
// is prepared here, the error is the *Realignment with which to open the store again.
func (r *Replicator) Follow(ctx context.Context, batches Batches) error {
	if err := r.awaitSegment(ctx, batches.SegmentStart, batches.SegmentEnd); err != nil {
		return err
	}
	return r.pipeline.Follow(ctx, batches)
}

func (r *Replicator) awaitSegment(ctx context.Context, start, end int64) error {
	if start > r.pipeline.Reserved() || end-start < segment.MinSize || end-start > segment.MaxSize {
		return fmt.Errorf("got a segment from %d to %d, and this log ends at %d", start, end, r.pipeline.Reserved())
	}
	if err := errors.Join(r.checkpointer.awaitRoom(ctx), r.log.Allocator.AwaitLimit(ctx, start+1)); err != nil {
		return err
	}
	if _, ownEnd, _ := r.log.Bounds(start); ownEnd != end {
		return &Realignment{End: start, SegmentSize: end - start}
	}
	return nil
}

// SetLeaderProgress tells a follower how far its leader has committed, and where the leader's log started by then.
func (r *Replicator) SetLeaderProgress(committed, start int64) {
	r.agreement.setLeaderProgress(committed, start)
}

// LacksQueueEnds reports whether damage may have hidden the newest messages of a follower's
// queues. Only its leader knows which offsets they had, and says so in a snapshot.
func (r *Replicator) LacksQueueEnds() bool { return r.queues.lacksEnds() }

// A Realignment brings a follower's log into line with its leader's. It travels as JSON.
type Realignment struct {
	// End is where the log is cut. With Origin it is emptied instead, and begins again at End.
	End       int64
	Origin    *Origin
	WholeFrom int64
	// SegmentSize, if not 0, is that of the leader's segments from there on.
	SegmentSize int64
	// Hole is added at End, instead of a cut.
	Hole *Hole `json:"-"`
}

func (r *Realignment) Error() string {
	return fmt.Sprintf("the log must be realigned at offset %d", r.End)
}

// perform runs on a log that has just been opened, and has to be opened again afterwards.
func (r *Realignment) perform(c *core, damage *damageTracker) error {
	switch {
	case r.Hole != nil:
		if err := damage.addEpochs(r.Hole.Epochs); err != nil {
			return err
		}
		return c.log.Recovery.AppendDamage(r.Hole.Range)
	case r.Origin != nil:
		if err := dropCheckpointBeyond(c, -1); err != nil {
			return err
		}
		return c.log.Recovery.Reset(*r.Origin, r.End, r.WholeFrom)
	}
	// A checkpoint beyond the cut would pass for a good one once the log had grown again.
	if err := dropCheckpointBeyond(c, r.End); err != nil {
		return err
	}
	return c.log.Recovery.Truncate(r.End)
}
