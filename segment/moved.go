package segment

import (
	"context"
	"iter"
)

//go:fix inline
const StampSize = BatchHeaderSize

//go:fix inline
const KindStamp = KindBatchHeader

//go:fix inline
type Stretch = BatchRange

//go:fix inline
func StampMarks(f Frame) (uint64, int64) { return EpochAndCommitted(f) }

//go:fix inline
func (l *Log) Witness(offset int64) error { return l.Manifest.AdvanceDurable(offset) }

//go:fix inline
func (l *Log) Witnessed() int64 { return l.Manifest.Durable() }

//go:fix inline
func (l *Log) Incarnation() uint64 { return l.Manifest.Incarnation() }

//go:fix inline
func (l *Log) WholeFrom() int64 { return l.Manifest.CompleteFrom() }

//go:fix inline
func (l *Log) HeaderDamage() []Damage { return l.Recovery.HeaderDamage() }

//go:fix inline
func (l *Log) Settle() error { return l.Recovery.SyncTail() }

//go:fix inline
func (l *Log) Replay(ctx context.Context, from int64, v Visitor) (Tail, error) {
	return l.Recovery.Replay(ctx, from, v)
}

//go:fix inline
func (l *Log) KeepTorn(tail Tail) (string, error) { return l.Recovery.SaveTorn(tail) }

//go:fix inline
func (l *Log) Seed(origin Origin, start int64, completeFrom int64) error {
	return l.Recovery.Reset(origin, start, completeFrom)
}

//go:fix inline
func (l *Log) Cut(end int64) error { return l.Recovery.Truncate(end) }

//go:fix inline
func (l *Log) Extend(r Range) error { return l.Recovery.AppendDamage(r) }

//go:fix inline
func (l *Log) EndBackup(tail Tail) error { return l.Recovery.FinishBackup(tail) }

//go:fix inline
func (l *Log) CacheReads(size int64) error { return l.Reader.SetCacheSize(size) }

//go:fix inline
func (l *Log) LimitColdReads(rate int64) { l.Reader.SetColdRate(rate) }

//go:fix inline
func (l *Log) Fill(slots []Slot, lease *Lease) (ReadCounts, error) {
	return l.Reader.Fill(slots, lease)
}

//go:fix inline
func (l *Log) SizeAt(offset int64, lease *Lease) (int, error) { return l.Reader.SizeAt(offset, lease) }

//go:fix inline
func (l *Log) ReadRaw(r Range) ([]byte, error) { return l.Reader.ReadRaw(r) }

//go:fix inline
func (l *Log) Scan(ctx context.Context, from int64, to int64, v Visitor) error {
	return l.Reader.Scan(ctx, from, to, v)
}

//go:fix inline
func (l *Log) StretchAt(offset int64) (BatchRange, error) { return l.Reader.BatchRangeAt(offset) }

//go:fix inline
func (l *Log) ReadStretch(ctx context.Context, s *BatchRange, limit int64, buffer []byte) error {
	return l.Reader.ReadBatches(ctx, s, limit, buffer)
}

//go:fix inline
func (l *Log) HoldBack(bytes int64) { l.Allocator.SetHeadroom(bytes) }

//go:fix inline
func (l *Log) HeldBack() int64 { return l.Allocator.Headroom() }

//go:fix inline
func (l *Log) Demanded() <-chan struct{} { return l.Allocator.Demanded() }

//go:fix inline
func (l *Log) NeedsSegment() bool { return l.Allocator.NeedsSegment() }

//go:fix inline
func (l *Log) AwaitLimit(ctx context.Context, offset int64) error {
	return l.Allocator.AwaitLimit(ctx, offset)
}

//go:fix inline
func (l *Log) RefuseWaits(err error) { l.Allocator.FailWaits(err) }

//go:fix inline
func (l *Log) Prepare() error { return l.Allocator.Preallocate() }

//go:fix inline
func (l *Log) Trim() error { return l.Allocator.Shrink() }

//go:fix inline
func (l *Log) Expire(start int64) error { return l.Allocator.Expire(start) }

//go:fix inline
func (l *Log) Shed(step int64, keepOne bool) (bool, error) {
	return l.Allocator.FreeSpares(step, keepOne)
}

//go:fix inline
func (l *Log) SpareSize() int64 { return l.Allocator.SpareSize() }

//go:fix inline
func (l *Log) Check(ctx context.Context, r Range, stop int64) ([]Range, int64, error) {
	return l.Repairer.Check(ctx, r, stop)
}

//go:fix inline
func (l *Log) Mend(b []byte, offset int64) error { return l.Repairer.Repair(b, offset) }

//go:fix inline
func (l *Log) MendHeader(start int64) (bool, error) { return l.Repairer.RepairHeader(start) }

//go:fix inline
func (l *Log) SoundFrames(b []byte, offset int64) iter.Seq2[int64, Frame] {
	return l.Secrets().ValidFrames(b, offset)
}
