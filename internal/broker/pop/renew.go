package pop

import (
	"context"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/lease"
)

// A push consumer names no invisible time. The broker renews its leases for as long as it is connected.
const (
	// renewedTime is how long such a lease lasts by itself, and so how long a message stays hidden after the broker's restart.
	renewedTime = 30 * time.Second
	// Every renewalRounds calls of Housekeep, the leases with less than renewalMargin left are renewed.
	renewalRounds, renewalMargin = 5, 20 * time.Second
	// maxRenewal is RocketMQ's limit on how long one consumer can keep a message.
	maxRenewal = 3 * time.Hour
)

// holders numbers the clients whose leases are renewed.
type holders struct {
	mu      sync.Mutex
	present map[uint32]bool
	last    uint32
	// hasLeft says that one has left since the last round.
	hasLeft bool
	rounds  int
}

// NewHolder returns a number that is not 0, for Request.Holder.
func (t *Table) NewHolder() uint32 {
	h := &t.holders
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.present == nil {
		h.present = map[uint32]bool{}
	}
	for h.last++; h.last == 0 || h.present[h.last]; {
		h.last++
	}
	h.present[h.last] = true
	return h.last
}

// DropHolder has the next Housekeep end the holder's leases.
func (t *Table) DropHolder(id uint32) {
	h := &t.holders
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.present, id)
	h.hasLeft = true
}

func (h *holders) isPresent(id uint32) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.present[id]
}

// nextRound reports whether this round has to look at the leases.
func (h *holders) nextRound() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rounds++
	isDue := h.hasLeft || h.rounds%renewalRounds == 0
	h.hasLeft = false
	return isDue
}

func (c *Cursor) renew(ctx context.Context) error {
	if c.held.Load() == 0 {
		return nil
	}
	_, err := c.change(ctx, func() error {
		var changes []lease.Change
		now := c.now()
		for r := range c.leased.Scan {
			switch {
			case r.Deadline > now+renewedTime.Milliseconds(): // No lease with a holder ends later.
				return c.commit(ctx, changes...)
			case r.Holder == 0:
				continue
			case !c.share.table.holders.isPresent(r.Holder) || now-r.LeasedAt > maxRenewal.Milliseconds():
				r.Deadline, r.Holder = max(now, r.LeasedAt+1), 0
			case r.Deadline < now+renewalMargin.Milliseconds():
				r.Deadline = now + renewedTime.Milliseconds()
			default:
				continue
			}
			changes = append(changes, lease.Change{Op: lease.Set, Range: r})
		}
		return c.commit(ctx, changes...)
	})
	return ignoreClosed(err)
}
