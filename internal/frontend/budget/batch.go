package budget

import "errors"

// ErrNoRoomNow says that a Batch needs memory that it would have to wait for.
var ErrNoRoomNow = errors.New("the connection has no memory for the messages now")

// A Batch covers the messages of one pop from their read until they are sent. It grows
// without waiting, since the group's other members would wait too, and waits between the tries.
type Batch struct {
	account *Account
	held    Reservation
	// covered is the size of the records that held is for, and wanted the most that Resize has refused.
	covered, wanted int
}

// NewBatch returns one that has no memory yet.
func (a *Account) NewBatch() Batch { return Batch{account: a} }

// batchCost counts the records and one copy of them.
func batchCost(recordBytes int) int { return 2 * recordBytes }

// Resize covers so many bytes of records, or returns ErrNoRoomNow. With 0 it is Release.
func (b *Batch) Resize(bytes int) error {
	switch {
	case bytes == 0:
		b.Release()
	case bytes <= max(b.covered, SmallMessage):
	case !b.held.IsOverflow() && b.account.records.resize(&b.held, int64(batchCost(bytes))):
		b.covered = bytes
	default:
		b.wanted = max(b.wanted, bytes)
		return ErrNoRoomNow
	}
	return nil
}

// Await gets what Resize has refused, by ReserveRecords or AwaitRecords.
func (b *Batch) Await(reserve func(*Account, int) (Reservation, error)) (err error) {
	b.Release()
	if b.held, err = reserve(b.account, batchCost(b.wanted)); err == nil {
		b.covered = b.wanted
	}
	return err
}

// Release gives the memory back. It may be called again.
func (b *Batch) Release() {
	b.held.Release()
	b.covered = 0
}
