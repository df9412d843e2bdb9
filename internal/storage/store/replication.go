package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// Replication says what part a store plays among its copies. It changes only at
// an Open. The zero value commits whatever is durable.
type Replication struct {
	// Gated commits only as far as Replicated allows, and streams batches as they are being written.
	Gated bool
	// Follows takes batches from Follow and nothing else, and expires what its leader has.
	Follows bool
	// Reshape is done first, by a store that follows.
	Reshape *Reshape
	// Peers, if set, lists the other copies, from which damage is mended.
	Peers func() []Peer
}

// A Reshape brings a follower's log into line with its leader's.
type Reshape struct {
	// End is where the log is cut. With Origin it is emptied instead, and begins again at End.
	End       int64
	Origin    *segment.Origin
	WholeFrom int64
	// SegmentSize, if not 0, is that of the leader's segments from there on.
	SegmentSize int64
	// Hole is added at End, instead of a cut.
	Hole *Hole `json:"-"`
}

func (r *Reshape) Error() string { return fmt.Sprintf("the log must be reshaped at offset %d", r.End) }

// replication is the state that only a store with copies uses.
type replication struct {
	// copied is how far the log has as many copies as an acknowledgement needs.
	copied atomic.Int64
	// leaderCommitted is what a follower may never have to take back.
	leaderCommitted wait.Watermark

	mu sync.Mutex
	// A follower may expire up to start once it has all below startFrom, which holds the snapshot.
	start, startFrom int64
}

// reshape runs on a log that is open, and has to be opened again afterwards.
func (s *Store) reshape(r *Reshape) error {
	if r.Hole != nil {
		return s.addHole(r.Hole)
	}
	// A checkpoint beyond the cut would pass for a good one once the log had grown again.
	head, _, err := s.readCheckpoint()
	if r.Origin != nil || err != nil && !errors.Is(err, fs.ErrNotExist) || head.Offset > r.End {
		err = s.disk.RemoveAll(s.checkpointPath())
	} else {
		err = nil
	}
	if err = errors.Join(err, s.disk.SyncDir(s.dir)); err != nil {
		return err
	}
	if r.Origin != nil {
		return s.log.Seed(*r.Origin, r.End, r.WholeFrom)
	}
	return s.log.Cut(r.End)
}

// Incarnation changes whenever the directory's log is replaced.
func (s *Store) Incarnation() uint64 { return s.log.Incarnation() }

// IsWhole is false of a follower that has yet to receive a snapshot of what expired before it began.
func (s *Store) IsWhole() bool { return s.pipeline.Durable() >= s.log.WholeFrom() }

// LogStart is where the oldest segment begins.
func (s *Store) LogStart() int64 { return s.log.Start() }

const (
	sideName    = "slave-offsets.json"
	maxSideSize = 512 << 20
)

// ReadSide returns the file in which a follower keeps what it cannot put in the log.
func (s *Store) ReadSide() ([]byte, error) {
	return disk.ReadFile(s.disk, filepath.Join(s.dir, sideName), maxSideSize)
}

// WriteSide durably replaces that file.
func (s *Store) WriteSide(data []byte) error {
	return disk.ReplaceWith(s.disk, filepath.Join(s.dir, sideName), data)
}

// Committed is the end of what readers may see.
func (s *Store) Committed() int64 { return s.pipeline.Committed() }

// Durable returns the end of what is durable on this node, and whether more is waiting for the disk.
func (s *Store) Durable() (end int64, behind bool) {
	end = s.pipeline.Durable()
	return end, end < s.pipeline.Claimed()
}

// AwaitCommitted returns once Committed has reached offset.
func (s *Store) AwaitCommitted(ctx context.Context, offset int64) error {
	return s.pipeline.AwaitCommitted(ctx, offset)
}

// Replicated lets a gated store commit up to limit, and says how far its log has enough copies.
func (s *Store) Replicated(limit, copied int64) {
	s.replication.copied.Store(copied)
	s.pipeline.LimitCommits(limit)
}

// Copied reports whether an acknowledged ticket also has the copies that Replicated asks for.
func (s *Store) Copied(t Receipt) bool {
	return !s.options.Gated || t.end <= s.replication.copied.Load()
}

// Quiesce ends the log where it is, so that followers can have all of it, and returns once that is committed.
func (s *Store) Quiesce(ctx context.Context) error {
	if err := s.pipeline.Quiesce(ctx); err != nil {
		return err
	}
	return s.pipeline.Sync(ctx, s.pipeline.Applied())
}

// Abandon ends all appends and commits with err, for a leader that is one no more.
func (s *Store) Abandon(err error) { s.pipeline.Abandon(err) }

// agreed is the end of what no other node can make this one take back.
func (s *Store) agreed() int64 {
	if s.options.Follows {
		return min(s.replication.leaderCommitted.Load(), s.pipeline.Durable())
	}
	return s.pipeline.Committed()
}

var errNotAgreed = errors.New("the log's end is not committed")

// awaitAgreed gives up soon, since the commit may be waiting for the caller's other work.
func (s *Store) awaitAgreed(offset int64) error {
	if !s.options.Follows && !s.options.Gated {
		return s.pipeline.Sync(s.background, offset)
	}
	ctx, cancel := context.WithTimeout(s.background, roundInterval)
	defer cancel()
	if s.pipeline.Sync(ctx, offset) != nil || s.options.Follows && s.replication.leaderCommitted.Wait(ctx, offset) != nil {
		return errNotAgreed
	}
	return nil
}

// Streamable is the end of what ReadLog gives.
func (s *Store) Streamable() int64 {
	if s.options.Gated {
		return s.pipeline.Stamped()
	}
	return s.pipeline.Committed()
}

// AwaitStreamable returns once Streamable has reached offset.
func (s *Store) AwaitStreamable(ctx context.Context, offset int64) error {
	if s.options.Gated {
		return s.pipeline.AwaitStamped(ctx, offset)
	}
	return s.pipeline.AwaitCommitted(ctx, offset)
}

// ReadLog returns the batches from a boundary below Streamable on, and whether
// they had to come from the device. Buffer is aligned, and has segment.MaxBatchSize bytes.
// At damage the error is ErrMending, and then a *Hole if it stays.
func (s *Store) ReadLog(ctx context.Context, from int64, buffer []byte) (stretch segment.Stretch, cold bool, err error) {
	if err := s.enter(); err != nil {
		return stretch, false, err
	}
	defer s.leave()
	limit := s.Streamable()
	if stretch, err = s.log.StretchAt(from); err != nil || s.pipeline.CopyTail(&stretch, limit, buffer) {
		return stretch, false, err
	}
	limit = min(limit, s.pipeline.Applied())
	if err = s.log.ReadStretch(ctx, &stretch, limit, buffer); errors.Is(err, segment.ErrCorrupt) && stretch.Offset < limit {
		err = s.holeAt(ctx, stretch, limit, buffer)
	}
	return stretch, true, err
}

// Follow appends a stretch of the leader's log. If its segment is not like the one
// that is prepared here, the error is the *Reshape with which to open the store again.
func (s *Store) Follow(ctx context.Context, stretch segment.Stretch) error {
	if err := s.awaitSegment(ctx, stretch.SegmentStart, stretch.SegmentEnd); err != nil {
		return err
	}
	return s.pipeline.Follow(ctx, stretch)
}

func (s *Store) awaitSegment(ctx context.Context, start, end int64) error {
	if start > s.pipeline.Claimed() || end-start < segment.MinSize || end-start > segment.MaxSize {
		return fmt.Errorf("got a segment from %d to %d, and this log ends at %d", start, end, s.pipeline.Claimed())
	}
	if err := errors.Join(s.awaitFiler(ctx), s.log.AwaitLimit(ctx, start+1)); err != nil {
		return err
	}
	if _, ownEnd, _ := s.log.Bounds(start); ownEnd != end {
		return &Reshape{End: start, SegmentSize: end - start}
	}
	return nil
}

// Agree tells a follower how far its leader has committed, and where that one's log started by then.
func (s *Store) Agree(committed, start int64) {
	r := &s.replication
	r.leaderCommitted.Advance(min(committed, s.pipeline.Claimed()))
	r.mu.Lock()
	defer r.mu.Unlock()
	// One that is catching up would never reach the newest of these.
	if own := s.log.Start(); r.start <= own && start > own {
		r.start, r.startFrom = start, committed
	}
}

// expireAsLeaderDid stands in for expire: the leader has written the snapshot and carried what is held.
func (s *Store) expireAsLeaderDid() error {
	r := &s.replication
	r.mu.Lock()
	start, from := r.start, r.startFrom
	r.mu.Unlock()
	if start <= s.log.Start() || s.agreed() < from {
		return nil
	}
	defer s.filer.wake.Raise()
	return s.log.Expire(start)
}
