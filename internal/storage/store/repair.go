package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// A RepairRequest asks another replica for a range that is damaged in this one. It travels as JSON.
type RepairRequest struct {
	segment.Range
	// Anchor is a frame at or before the range.
	Anchor  int64
	History History
	// MayHideEpoch says that the start of an epoch may lie in the damage, and so be missing from History.
	MayHideEpoch bool `json:"Doubtful"`
}

// A Peer is another replica of the store.
type Peer struct {
	Name string
	// Ask returns what that replica's ReadForPeer does. After an error, it is unknown what the replica has.
	Ask func(context.Context, RepairRequest) ([]byte, error)
}

// The Repairer replaces the damaged ranges of the log with sound bytes from the
// other replicas, and serves their requests in turn.
type Repairer struct {
	*core
	damage     *damageTracker
	catalog    *catalogTable
	replicator *Replicator
	stale      chan struct{}
}

// Needed reports whether the store has damage that a replica has supplied, or has yet to be asked for.
func (r *Repairer) Needed() bool {
	// A repair marks the store as stale before it drops its range, so this order misses neither.
	return r.damage.hasState(untried) || r.damage.isStale()
}

// AwaitsReplica reports whether the store has damage that only a replica which does not respond could repair.
func (r *Repairer) AwaitsReplica() bool { return r.damage.hasState(waiting) }

// Stale is closed once damage has been repaired that the derived structures were built without. The next Open rebuilds them.
func (r *Repairer) Stale() <-chan struct{} { return r.stale }

// Retry requests all known damage again soon, because a replica has come or gone.
func (r *Repairer) Retry() { r.damage.resetBackoffs() }

// ReadForPeer returns the first bytes of the requested range as this replica has them, sound
// or not. It returns none unless they are certain to be of the requester's history.
func (r *Repairer) ReadForPeer(request RepairRequest) ([]byte, error) {
	if err := r.enter(); err != nil {
		return nil, err
	}
	defer r.leave()
	b, err := r.log.Reader.ReadRaw(segment.Range{From: request.From, To: min(request.To, r.sharedEnd(request))})
	if errors.Is(err, segment.ErrExpired) {
		return nil, nil
	}
	return b, err
}

// RepairForPeer has this replica repaired first, for a requester that cannot reach the others. It fails while the outcome is open.
func (r *Repairer) RepairForPeer(ctx context.Context, request RepairRequest) error {
	if err := r.enter(); err != nil {
		return err
	}
	defer r.leave()
	if request.Anchor > request.From || request.From >= request.To || request.To > r.sharedEnd(request) {
		return nil
	}
	holes, err := r.holesIn(request.Anchor, request.Range)
	if err != nil {
		return err
	}
	for _, hole := range holes {
		r.damage.add(hole, byScan)
	}
	if err := r.damage.awaitRepair(ctx, noTimeout, holes...); !errors.Is(err, errRepaired) {
		return err
	}
	return nil
}

// sharedEnd returns the offset up to which this log is certain to equal the requester's.
func (r *Repairer) sharedEnd(request RepairRequest) int64 {
	own, other := r.replicator.History(), request.History
	if own.Origin != other.Origin {
		return 0
	}
	shared, _ := own.SharedWith(other)
	// An epoch that the other side lacks may have begun inside the damage. Then only what is committed is the same everywhere.
	if request.MayHideEpoch && other.mayHaveDiverged(request.From, shared) {
		shared = min(shared, own.Committed)
	}
	if r.damage.derivedIncomplete.Load() && own.mayHaveDiverged(request.From, shared) {
		shared = min(shared, other.Committed)
	}
	return min(shared, r.pipeline.Committer.Durable())
}

// holesIn reads a range from the device, and lists what is damaged and has not expired.
func (r *Repairer) holesIn(anchor int64, within segment.Range) ([]segment.Range, error) {
	// Only a batch header helps. From any other frame, a scan would take zeros up to a block's end for padding.
	if anchor < within.From && !r.hasBatchHeaderAt(anchor) {
		anchor = within.From
	}
	for {
		holes, _, err := r.log.Repairer.Check(r.background, segment.Range{From: max(anchor, r.log.Start()), To: within.To}, within.To)
		if !errors.Is(err, segment.ErrExpired) {
			return slices.DeleteFunc(holes, func(h segment.Range) bool { return !h.Overlaps(within) }), err
		}
	}
}

func (r *Repairer) hasBatchHeaderAt(offset int64) bool {
	b, err := r.log.Reader.ReadRaw(segment.Range{From: offset, To: offset + segment.BatchHeaderSize})
	for _, f := range r.log.Secrets().ValidFrames(b, offset) {
		return err == nil && f.Kind() == segment.KindBatchHeader
	}
	return false
}

func (r *Repairer) run() {
	defer r.damage.attempts.Fail(context.Canceled)
	repairing, announceStale := r.job("repair the log"), sync.OnceFunc(func() { close(r.stale) })
	for pause := time.Duration(0); r.sleep(r.damage.wake, pause); pause = minBackoff {
		due := r.damage.due()
		if len(due) == 0 {
			continue
		}
		round := repairRound{Repairer: r, peers: r.options.Peers(), unreachable: map[string]error{}}
		var failure error
		for _, d := range due {
			failure = errors.Join(failure, round.repair(d))
			r.damage.attempts.Advance(r.damage.attempts.Load() + 1)
		}
		if r.background.Err() != nil {
			return
		}
		repairing.report(errors.Join(failure, r.damage.save()))
		if r.damage.isStale() {
			announceStale()
		}
	}
}

// A repairRound tries each range that is due once.
type repairRound struct {
	*Repairer
	peers []Peer
	// unreachable has the errors of the replicas that failed. The round does not ask those again.
	unreachable map[string]error
}

func (r *repairRound) repair(d *damagedRange) error {
	holes, err := r.holesIn(d.Anchor, d.Range)
	var unreachable error
	for _, peer := range r.peers {
		if err != nil || len(holes) == 0 {
			break
		}
		var wrote bool
		if wrote, err = r.fill(d, holes, peer); wrote && err == nil {
			before := lengthOf(holes)
			if holes, err = r.holesIn(d.Anchor, d.Range); err == nil {
				r.logRepair(d, before-lengthOf(holes), len(holes) == 0, peer)
			}
		}
		if failure := r.unreachable[peer.Name]; failure != nil {
			unreachable = fmt.Errorf("the replica %s may have a sound copy, but cannot be asked (%w): start it, or retire it with `uringmq cluster --forget`", peer.Name, failure)
		}
	}
	if r.background.Err() != nil {
		return nil
	}
	r.damage.recordAttempt(d, holes, unreachable, err)
	return err
}

// fill writes what one replica has of the holes.
func (r *repairRound) fill(d *damagedRange, holes []segment.Range, peer Peer) (wrote bool, err error) {
	inDerived := r.damage.isInDerived(d)
	request := RepairRequest{History: r.replicator.History(), MayHideEpoch: inDerived}
	for _, hole := range holes {
		request.Range, request.Anchor = hole, d.Anchor
		for request.From < request.To && r.unreachable[peer.Name] == nil {
			b, err := peer.Ask(r.background, request)
			r.unreachable[peer.Name] = err
			if err != nil || len(b) == 0 {
				break
			}
			b = b[:min(int64(len(b)), request.To-request.From)]
			soundEnd, lastHeader, hasGaps := r.examine(b, request.From)
			if soundEnd > request.From {
				if err := r.overwrite(b, request.From, inDerived || hasGaps); errors.Is(err, segment.ErrExpired) {
					break
				} else if err != nil {
					return wrote, err
				}
				wrote = true
			}
			next := request.From + int64(len(b))
			// The limit on a response may have cut a frame in two.
			if len(b) == segment.MaxBatchSize && next < request.To {
				next = max(soundEnd, request.From+segment.MaxBatchSize/4)
			}
			// The peer needs an anchor. A scan from padding, or from inside a frame, would take its own log for damaged.
			request.From, request.Anchor = next, max(request.Anchor, lastHeader)
		}
	}
	return wrote, nil
}

// examine returns the end of the last sound frame in a peer's bytes, and the offset of the last batch header.
// It also reports whether the queues have gaps for any of the messages, as they do once `uringmq rebuild`,
// or a broker without replicas, has stepped over the damage.
func (r *repairRound) examine(b []byte, offset int64) (soundEnd, lastHeader int64, hasGaps bool) {
	soundEnd = offset
	for at, f := range r.log.Secrets().ValidFrames(b, offset) {
		soundEnd = at + int64(len(f))
		if f.Kind() == segment.KindBatchHeader {
			lastHeader = at
		}
		t := r.catalog.topicByID(f.Topic())
		if f.Kind() != kindMessage || t == nil || hasGaps {
			continue
		}
		m := record.Record(f.Payload())
		if q, err := t.Queue(int(m.QueueID())); err == nil && m.QueueOffset() < q.Visible() {
			// Entries that cannot be read are rebuilt from the log anyway.
			_ = q.entries.Scan(m.QueueOffset(), m.QueueOffset()+1, func(_ int64, e queue.Entry) bool {
				hasGaps = e.IsGap()
				return false
			})
		}
	}
	return soundEnd, lastHeader, hasGaps
}

// overwrite first marks the derived structures as stale if they are, since afterwards nothing else would show it.
func (r *repairRound) overwrite(b []byte, offset int64, derivedLackIt bool) error {
	if derivedLackIt {
		if err := r.damage.markStale(offset); err != nil {
			return err
		}
	}
	if r.log.Manifest.Durable() < offset+int64(len(b)) {
		if err := r.log.Manifest.AdvanceDurable(r.pipeline.Committer.Durable()); err != nil {
			return err
		}
	}
	return r.log.Repairer.Repair(b, offset)
}

func (r *repairRound) logRepair(d *damagedRange, bytes int64, whole bool, peer Peer) {
	r.options.Damage.RepairedBytes.Add(bytes)
	if whole {
		r.options.Damage.Repaired.Add(1)
	}
	r.logger.Warn("mended damaged data from a replica", "file", d.position.File, "offset", d.position.Position, "bytes", bytes, "replica", peer.Name, "whole", whole)
}
