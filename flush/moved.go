package flush

import (
	"context"

	"github.com/uringmq/uringmq/segment"
)

//go:fix inline
const Vital = Emergency

//go:fix inline
type Claim = Reservation

//go:fix inline
func (p *Pipeline) Claimed() int64 { return p.Reserved() }

//go:fix inline
func (p *Pipeline) Stamped() int64 { return p.Submitted() }

//go:fix inline
func (p *Pipeline) AwaitStamped(ctx context.Context, offset int64) error {
	return p.AwaitSubmitted(ctx, offset)
}

//go:fix inline
func (p *Pipeline) Tenure() uint64 { return p.EpochID() }

//go:fix inline
func (p *Pipeline) Applied() int64 { return p.Committer.Applied() }

//go:fix inline
func (p *Pipeline) AwaitApplied(offset int64) error { return p.Committer.AwaitApplied(offset) }

//go:fix inline
func (p *Pipeline) Frozen(use func(applied int64)) { p.Committer.WithApplyLock(use) }

//go:fix inline
func (p *Pipeline) Durable() int64 { return p.Committer.Durable() }

//go:fix inline
func (p *Pipeline) Committed() int64 { return p.Committer.Committed() }

//go:fix inline
func (p *Pipeline) AwaitCommitted(ctx context.Context, offset int64) error {
	return p.Committer.AwaitCommitted(ctx, offset)
}

//go:fix inline
func (p *Pipeline) LimitCommits(offset int64) { p.Committer.LimitCommits(offset) }

//go:fix inline
func (p *Pipeline) Fill(slots []segment.Slot, pins *Pins, lease *segment.Lease) int {
	return p.Tail.Fill(slots, pins, lease)
}

//go:fix inline
func (p *Pipeline) CopyTail(s *segment.BatchRange, limit int64, into []byte) bool {
	return p.Tail.CopyBatches(s, limit, into)
}
