package flush

import (
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// AppendSlack is how far a reservation may exceed MaxAppend. A write buffer still has room for it, with its batch headers.
const AppendSlack = disk.BlockSize / 2

// A Reservation is space in the log. Its holder fills Bytes with sealed frames and
// calls Done at once, because the whole batch waits for it.
type Reservation struct {
	Offset int64
	Bytes  []byte
	batch  *batch
}

// End is the offset to wait for.
func (r Reservation) End() int64 { return r.Offset + int64(len(r.Bytes)) }

// Done hands the bytes over.
func (r Reservation) Done() { r.batch.filling.Done() }

// A Class limits how much emergency space an append may use. That is the end of the
// preallocated segments, which keeps a store working when its disk is full.
type Class int

const (
	// Emergency appends let retention free space. They may use all of the emergency space, and the log's headroom.
	Emergency Class = iota
	// Control appends are topics and consumers' offsets. They may use half of it.
	Control
	// Message appends may use none.
	Message
)

const maxEmergencySpace = 16 << 20

// margin is the preallocated space that an append of the class must leave free.
func (c Class) margin(log *segment.Log) int64 {
	if c == Emergency {
		return 0
	}
	space := min(log.SegmentSize()/4, maxEmergencySpace)
	if c == Control {
		space /= 2
	}
	return space + log.Allocator.Headroom()
}

// A NoRoomError is what TryReserve returns instead of waiting for a segment.
type NoRoomError struct {
	// Limit is how far segments must reach for the append to fit.
	Limit int64
}

func (e *NoRoomError) Error() string {
	return fmt.Sprintf("no segment reaches log offset %d yet", e.Limit)
}
