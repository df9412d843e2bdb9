package replica

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// receiveTail appends what sendTail sends, and returns once that is durable.
func receiveTail(ctx context.Context, s *store.Store, c *conn) error {
	for {
		k, payload, err := c.receive()
		if err == nil {
			err = appendLog(ctx, s, k, payload)
		}
		if errors.Is(err, io.EOF) {
			return s.Sync(ctx)
		} else if err != nil {
			return errors.Join(err, s.Sync(ctx))
		}
	}
}

// appendLog appends a message with batches, or with a hole.
func appendLog(ctx context.Context, s *store.Store, k kind, payload []byte) error {
	var hole store.Hole
	if k == kindHole && json.Unmarshal(payload, &hole) == nil {
		return s.Replication().FollowHole(ctx, &hole)
	} else if k != kindLog {
		return errUnexpected(k)
	}
	h, batches, err := parseLog(payload)
	if err == nil && len(batches.Bytes) > 0 {
		err = s.Replication().Follow(ctx, batches)
	}
	if err == nil {
		s.Replication().SetLeaderProgress(h.Committed, h.Start)
	}
	return err
}

// sendTail sends the log, as far as it goes now, to a node that is about to lead.
func sendTail(ctx context.Context, s *store.Store, c *conn, from int64) error {
	buffer, err := disk.NewBuffer(store.MaxBatchSize)
	if err != nil {
		return err
	}
	defer buffer.Free()
	for end := s.Replication().Streamable(); from < end; {
		batches, _, err := readLog(ctx, s, c, from, buffer.Bytes)
		if err == nil {
			err = c.sendLog(batches, 0, 0)
		}
		if err != nil {
			return err
		}
		from = max(from, batches.End())
	}
	return nil
}

// readLog is the store's ReadLog for a link. While damage is being repaired it returns no batches.
// Damage that stays is sent as a hole, for which the other node has to open its store again.
func readLog(ctx context.Context, s *store.Store, c *conn, from int64, buffer []byte) (batches store.Batches, cold bool, err error) {
	batches, cold, err = s.Replication().ReadLog(ctx, from, buffer)
	if errors.Is(err, store.ErrRepairing) {
		return store.Batches{}, false, wait.Sleep(ctx, retryInterval/2)
	}
	if hole, ok := errors.AsType[*store.Hole](err); ok && c.version >= repairVersion && sendJSON(c, kindHole, *hole) == nil {
		_ = wait.Sleep(ctx, retryInterval) // closing at once could discard the message on its way
	}
	return batches, cold, err
}
