package replica

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// catchUpRate is how much faster than the log grows a follower is fed from the disk, while sends are arriving.
	catchUpRate = 32 << 20
	// busyTime is how recent the last send must be for that limit to apply.
	busyTime = 50 * time.Millisecond
)

// A link is the leader's end of its connection to one follower.
type link struct {
	leader   *Leader
	conn     *conn
	follower Node
}

// serve streams the log from an offset on, until the connection fails or the leader stops.
func (k link) serve(from int64) error {
	group, ctx := errgroup.WithContext(k.leader.ctx)
	defer k.conn.closeWith(ctx)()
	offered := make(chan []offsets.Entry, 1)
	group.Go(func() error { return k.stream(ctx, from) })
	group.Go(func() error { return k.receive(offered) })
	group.Go(func() error { return k.adoptOffsets(ctx, offered) })
	return group.Wait()
}

// stream sends the log without waiting for any acknowledgement.
func (k link) stream(ctx context.Context, from int64) error {
	s, c := k.leader.store, k.conn
	buffer, err := disk.NewBuffer(store.MaxBatchSize)
	if err != nil {
		return err
	}
	defer buffer.Free()
	if err := c.welcome(welcome{Result: streaming, End: s.Replication().Streamable()}); err != nil {
		return err
	}
	var throttle catchUpThrottle
	var sent memberList
	for {
		var batches store.Batches
		cold := false
		if from < s.Replication().Streamable() {
			if batches, cold, err = readLog(ctx, s, c, from, buffer.Bytes); err != nil {
				return err
			}
			from = max(from, batches.End())
		}
		if err := checkReadable(s, c.version); err != nil {
			return err
		}
		list := k.leader.node.members.read().memberList
		if c.version >= repairVersion && (!slices.Equal(list.Members, sent.Members) || list.Revision != sent.Revision) {
			if err := sendJSON(c, kindMembers, list); err != nil {
				return err
			}
			sent = list
		}
		// The follower may expire up to start only once the snapshot that allowed it is committed.
		start := s.LogStart()
		if !hasCommittedRecovery(s) {
			start = 0
		}
		if err := c.sendLog(batches, s.Replication().Committed(), start); err != nil {
			return err
		}
		if cold && !k.leader.followers.awaits(k.follower) {
			throttle.spend(ctx, len(batches.Bytes), s.Replication().Streamable)
		}
		if err := awaitOrHeartbeat(ctx, s.Replication().AwaitStreamable, from+1); err != nil {
			return err
		}
	}
}

// receive takes the follower's acknowledgements, and the consumers' offsets that it offers.
func (k link) receive(offered chan<- []offsets.Entry) error {
	for {
		kind, payload, err := k.conn.receive()
		var list []offsets.Entry
		switch {
		case err != nil:
			return err
		case kind == kindAck && len(payload) == 8 && int64(be.Uint64(payload)) <= k.leader.store.Replication().Streamable():
			k.leader.followers.acknowledge(k.follower, k.conn, int64(be.Uint64(payload)))
		case kind == kindOffsets && json.Unmarshal(payload, &list) == nil:
			select {
			case offered <- list:
			default: // the follower will offer them again
			}
		default:
			return errUnexpected(kind)
		}
	}
}

// adoptOffsets has a goroutine of its own, since its commits wait for the same link's acknowledgements.
func (k link) adoptOffsets(ctx context.Context, offered <-chan []offsets.Entry) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case list := <-offered:
			if adopt := k.leader.adoptOffsets.Load(); adopt != nil && (*adopt)(ctx, list) == nil {
				if err := sendJSON(k.conn, kindOffsets, list); err != nil {
					return err
				}
			}
		}
	}
}

// A catchUpThrottle spreads a follower's reads of the disk, so that commits hardly notice them.
// Its rate follows the log's growth, so a token bucket with a fixed rate would not do.
type catchUpThrottle struct {
	// credit is 0 or less: the bytes that have been read ahead of the rate.
	credit int64
	// end is where the log ended at checkedAt.
	end               int64
	checkedAt, grewAt time.Time
}

func (t *catchUpThrottle) spend(ctx context.Context, bytes int, logEnd func() int64) {
	t.credit -= int64(bytes)
	for {
		now, end := time.Now(), logEnd()
		if end > t.end {
			t.grewAt = now
		}
		earned := end - t.end + int64(min(now.Sub(t.checkedAt), time.Second).Seconds()*catchUpRate)
		t.credit, t.end, t.checkedAt = min(t.credit+earned, 0), end, now
		if now.Sub(t.grewAt) > busyTime {
			t.credit = 0
		}
		if t.credit == 0 || wait.Sleep(ctx, time.Millisecond) != nil {
			return
		}
	}
}
