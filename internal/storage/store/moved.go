package store

import (
	"context"

	"github.com/uringmq/uringmq/internal/storage/record"
)

//go:fix inline
type Tenure = Epoch

//go:fix inline
type Want = RepairRequest

//go:fix inline
type Reshape = Realignment

//go:fix inline
type Held = PendingCount

//go:fix inline
type HeldBack = Retained

//go:fix inline
type Position = CommittedOffset

//go:fix inline
func (s *Store) CreateTopic(ctx context.Context, name string, queues int, settings []byte) (*Topic, error) {
	return s.Catalog().CreateTopic(ctx, name, queues, settings)
}

//go:fix inline
func (s *Store) PutTopic(ctx context.Context, name string, queues int, settings []byte) (*Topic, error) {
	return s.Catalog().PutTopic(ctx, name, queues, settings)
}

//go:fix inline
func (s *Store) DeleteTopic(ctx context.Context, name string) error {
	return s.Catalog().DeleteTopic(ctx, name)
}

//go:fix inline
func (s *Store) State(t *Topic) map[string]string { return s.Catalog().State(t) }

//go:fix inline
func (s *Store) ChangeState(ctx context.Context, t *Topic, changes ...Change) (Receipt, error) {
	return s.Catalog().ChangeState(ctx, t, changes...)
}

//go:fix inline
func (s *Store) TakeChanges() Changes { return s.Catalog().TakeChanges() }

//go:fix inline
func (s *Store) NewStateBuffer() *StateBuffer { return s.Catalog().NewStateBuffer() }

//go:fix inline
func (s *Store) ReadAt(ctx context.Context, logOffset int64, out *Records) error {
	return s.Reader().ReadAt(ctx, logOffset, out)
}

//go:fix inline
func (s *Store) ReadAnyAt(ctx context.Context, logOffset int64, out *Records) error {
	return s.Reader().ReadAnyAt(ctx, logOffset, out)
}

//go:fix inline
func (s *Store) ViewAt(ctx context.Context, logOffset int64, out *Records) error {
	return s.Reader().ReadWithPendingAt(ctx, logOffset, out)
}

//go:fix inline
func (s *Store) FirstStoreTime(ctx context.Context) (int64, error) {
	return s.Reader().FirstStoreTime(ctx)
}

//go:fix inline
func (s *Store) KeyHashesSince(since int64, visit func(uint32)) error {
	return s.Reader().KeyHashesSince(since, visit)
}

//go:fix inline
func (s *Store) TimerSooner() <-chan struct{} { return s.Timers().Sooner() }

//go:fix inline
func (s *Store) DeliverDue(ctx context.Context, now int64) ([]Delivery, int64, error) {
	return s.Timers().DeliverDue(ctx, now)
}

//go:fix inline
func (s *Store) Overdue(now int64) []int64 { return s.Transactions().Overdue(now) }

//go:fix inline
func (s *Store) Settle(ctx context.Context, handle int64, decide func(record.Record, *Queue) (Outcome, error)) (Receipt, error) {
	return s.Transactions().Settle(ctx, handle, decide)
}

//go:fix inline
func (s *Store) IsRolledBack(handle int64) bool { return s.Transactions().IsRolledBack(handle) }

//go:fix inline
func (s *Store) NoteRollback(ctx context.Context, handle int64, uniqueKey []byte) error {
	return s.Transactions().NoteRollback(ctx, handle, uniqueKey)
}

//go:fix inline
func (s *Store) ReadNote(name string) ([]byte, error) { return s.Files().Read(name) }

//go:fix inline
func (s *Store) WriteNote(name string, data []byte) error { return s.Files().Write(name, data) }

//go:fix inline
func (s *Store) RemoveNote(name string) error { return s.Files().Remove(name) }

//go:fix inline
func (s *Store) ReadSide() ([]byte, error) { return s.Files().ReadFollowerOffsets() }

//go:fix inline
func (s *Store) WriteSide(data []byte) error { return s.Files().WriteFollowerOffsets(data) }

//go:fix inline
func (s *Store) HasSpace() bool { return s.Files().HasSpace() }

//go:fix inline
func (s *Store) NeedsMending() bool { return s.Repair().Needed() }

//go:fix inline
func (s *Store) AwaitsReplica() bool { return s.Repair().AwaitsReplica() }

//go:fix inline
func (s *Store) Stale() <-chan struct{} { return s.Repair().Stale() }

//go:fix inline
func (s *Store) RetryMending() { s.Repair().Retry() }

//go:fix inline
func (s *Store) Lend(request RepairRequest) ([]byte, error) { return s.Repair().ReadForPeer(request) }

//go:fix inline
func (s *Store) MendForLending(ctx context.Context, request RepairRequest) error {
	return s.Repair().RepairForPeer(ctx, request)
}

//go:fix inline
func (s *Store) Incarnation() uint64 { return s.Replication().Incarnation() }

//go:fix inline
func (s *Store) IsWhole() bool { return s.Replication().IsWhole() }

//go:fix inline
func (s *Store) Committed() int64 { return s.Replication().Committed() }

//go:fix inline
func (s *Store) AwaitCommitted(ctx context.Context, offset int64) error {
	return s.Replication().AwaitCommitted(ctx, offset)
}

//go:fix inline
func (s *Store) Durable() (int64, bool) { return s.Replication().Durable() }

//go:fix inline
func (s *Store) History() History { return s.Replication().History() }

//go:fix inline
func (s *Store) HasMessagesFrom(ctx context.Context, offset int64) bool {
	return s.Replication().HasMessagesFrom(ctx, offset)
}

//go:fix inline
func (s *Store) Replicated(limit int64, replicated int64) {
	s.Replication().SetReplicated(limit, replicated)
}

//go:fix inline
func (s *Store) Copied(receipt Receipt) bool { return s.Replication().IsReplicated(receipt) }

//go:fix inline
func (s *Store) Quiesce(ctx context.Context) error { return s.Replication().Quiesce(ctx) }

//go:fix inline
func (s *Store) Abandon(err error) { s.Replication().Abandon(err) }

//go:fix inline
func (s *Store) RequestSnapshot() { s.Replication().RequestSnapshot() }

//go:fix inline
func (s *Store) Streamable() int64 { return s.Replication().Streamable() }

//go:fix inline
func (s *Store) AwaitStreamable(ctx context.Context, offset int64) error {
	return s.Replication().AwaitStreamable(ctx, offset)
}

//go:fix inline
func (s *Store) ReadLog(ctx context.Context, from int64, buffer []byte) (Batches, bool, error) {
	return s.Replication().ReadLog(ctx, from, buffer)
}

//go:fix inline
func (s *Store) Follow(ctx context.Context, batches Batches) error {
	return s.Replication().Follow(ctx, batches)
}

//go:fix inline
func (s *Store) FollowHole(ctx context.Context, h *Hole) error {
	return s.Replication().FollowHole(ctx, h)
}

//go:fix inline
func (s *Store) Agree(committed int64, start int64) {
	s.Replication().SetLeaderProgress(committed, start)
}

//go:fix inline
func (s *Store) LacksQueueEnds() bool { return s.Replication().LacksQueueEnds() }
