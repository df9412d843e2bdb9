package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/dump"
)

// A Target is where a reset puts a group: at the first message stored at or after this Unix time in milliseconds.
type Target int64

// The ends of a queue, as the protocol spells them.
const (
	First Target = 0
	Last  Target = -1
)

// At is the target for a time.
func At(t time.Time) Target { return max(Target(t.UnixMilli()), First) }

// ParseTarget reads first, last, a time, or how long before now.
func ParseTarget(text string, now time.Time) (Target, error) {
	switch text = strings.ToLower(strings.TrimSpace(text)); text {
	case "first":
		return First, nil
	case "last":
		return Last, nil
	}
	var at time.Time
	span := strings.TrimSpace(strings.TrimSuffix(text, "ago"))
	if days, err := strconv.ParseUint(strings.TrimSuffix(span, "d"), 10, 16); err == nil && strings.HasSuffix(span, "d") && days > 0 {
		at = now.UTC().AddDate(0, 0, -int(days))
	} else if ago, err := time.ParseDuration(span); err == nil && ago > 0 { // "0" is more likely meant as an offset
		at = now.Add(-ago)
	} else if at, err = dump.ParseTime(text); err != nil {
		return 0, errors.New("give first, last, a time with its zone like 2026-01-31T09:00:00Z, or how long ago, like 90m or 3d")
	}
	if at.After(now) {
		return 0, errors.New("that time is in the future; to skip all that is stored, give last")
	}
	return At(at), nil
}

// A Reset moves a group in every queue of a topic.
type Reset struct {
	Group, Topic string
	To           Target
	DryRun       bool
	// OnlyBack skips no message: an offset that has not passed the target stays.
	OnlyBack bool
}

// A Move is what a reset does in one queue.
type Move struct {
	QueueRef
	// Old is nil if the group had no offset.
	Old *int64 `json:"old_offset"`
	New int64  `json:"new_offset"`
	// Lag is how many messages follow New.
	Lag int64 `json:"lag"`

	end int64
}

// Reset returns the moves that were made, even with an error. It makes none until every broker has reported the
// group's offsets; after that, one broker's error does not stop the others.
func (c *Cluster) Reset(ctx context.Context, r Reset) (made []Move, err error) {
	brokers, err := c.brokersOf(ctx, r.Topic)
	if err != nil {
		return nil, err
	}
	plans := make([][]Move, len(brokers))
	for i, b := range brokers {
		if plans[i], err = b.planReset(ctx, r); err != nil {
			return nil, err
		}
	}
	if r.DryRun {
		return slices.Concat(plans...), nil
	}
	for i, b := range brokers {
		moves, failure := b.reset(context.WithoutCancel(ctx), r, plans[i])
		made, err = append(made, moves...), errors.Join(err, failure)
	}
	return made, err
}

func (b *broker) planReset(ctx context.Context, r Reset) (plan []Move, err error) {
	queues, details, err := b.contents(ctx, r.Topic)
	if err != nil {
		return nil, err
	}
	if r.OnlyBack && details == nil {
		return nil, fmt.Errorf("broker %q is Apache's or an older uringmq, so it might move the group forwards all the same", b.name)
	}
	for _, q := range queues {
		move, target := Move{QueueRef: q.QueueRef, end: q.End}, q.First
		if move.Old, err = b.committed(ctx, r.Group, q.queue()); err != nil {
			return nil, err
		}
		if r.To == Last {
			target = q.End
		} else if r.To != First {
			target, err = b.offset(ctx, with(q.queue().Request(wire.SearchOffsetByTime), client.Fields{"timestamp": fmt.Sprint(r.To)}))
			if err != nil {
				return nil, err
			}
		}
		if r.OnlyBack && move.Old != nil {
			target = min(target, *move.Old)
		}
		plan = append(plan, move.to(target))
	}
	return plan, nil
}

func (m Move) to(offset int64) Move {
	m.New, m.Lag = offset, max(m.end-offset, 0)
	return m
}

// reset leaves the work to the broker, because a live consumer's next commit would undo one of ours.
func (b *broker) reset(ctx context.Context, r Reset, plan []Move) (made []Move, err error) {
	table, err := decodeQueues[int64](b.do(ctx, request(wire.ResetOffset, client.Fields{
		"group": r.Group, "topic": r.Topic, "timestamp": fmt.Sprint(r.To), "isForce": strconv.FormatBool(!r.OnlyBack), "queueId": "-1",
	})))
	if client.HasCode(err, wire.ConsumerOffline) { // from a broker that resets a group only through its members
		for i, move := range plan {
			if err := b.commit(ctx, r.Group, move.queue(), move.New); err != nil {
				return plan[:i], err
			}
		}
		return plan, nil
	}
	for _, row := range table {
		if at, ok := slices.BinarySearchFunc(plan, row.Queue.ID, func(m Move, id int) int { return m.Queue - id }); ok {
			made = append(made, plan[at].to(row.Value))
		}
	}
	return made, err
}
