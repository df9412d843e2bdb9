package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// A Receipt stands for an append that may not be acknowledged yet.
type Receipt struct {
	// QueueOffset and LogOffset are those of the first message.
	QueueOffset, LogOffset int64
	end                    int64
}

// Before reports whether r is acknowledged earlier than other may be.
func (r Receipt) Before(other Receipt) bool { return r.end < other.end }

// NextLogOffset is the log offset of the record that follows, in one append,
// a record of the given size at logOffset.
func NextLogOffset(logOffset int64, size int) int64 {
	return logOffset + int64(size) + segment.FrameHeaderSize
}

// Submit gives the messages consecutive offsets and copies them into the write
// buffer, waiting only for room there. A crash keeps all of them or none.
func (q *Queue) Submit(ctx context.Context, messages []record.Message) (Receipt, error) {
	return q.topic.store.appender.submit(ctx, []outgoing{newOutgoing(q, kindMessage, messages, trailer{})})
}

// An outgoing is some messages of one kind, for one queue, on their way into the log.
type outgoing struct {
	queue    *Queue
	kind     segment.Kind
	messages []record.Message
	// trailer follows the record of a pending message. Its handle is 0 for a new one.
	trailer trailer
	// size is that of all the frames.
	size int
	// position is that of the first message, once it is appended.
	position record.Position
	// imported says that position came with a store time, which is kept.
	imported bool
}

func newOutgoing(q *Queue, kind segment.Kind, messages []record.Message, t trailer) outgoing {
	return outgoing{queue: q, kind: kind, messages: messages, trailer: t, size: framesSize(q, kind, messages)}
}

func framesSize(q *Queue, kind segment.Kind, messages []record.Message) int {
	size := len(messages) * frameOverhead(kind)
	for i := range messages {
		size += messages[i].Size(q.topic.name)
	}
	return size
}

// assign gives the messages their queue offsets and store time. It runs under the pipeline's lock.
func (o *outgoing) assign(storeTime int64) {
	if !o.imported {
		o.position.StoreTime = storeTime
	}
	if o.kind == kindMessage {
		o.position.QueueOffset = o.queue.next
		o.queue.next += int64(len(o.messages))
	}
}

// encode fills space, which begins at a log offset, with the sealed frames.
func (o *outgoing) encode(space []byte, offset int64, secrets segment.Secrets) {
	topic := o.queue.topic
	o.position.Topic, o.position.QueueID, o.position.LogOffset = topic.name, int32(o.queue.id), offset+segment.FrameHeaderSize
	position := o.position
	for i := range o.messages {
		size := o.messages[i].Size(topic.name)
		f := segment.Frame(space[:frameOverhead(o.kind)+size])
		r := f.Payload()[:size]
		position.LogOffset = offset + segment.FrameHeaderSize
		o.messages[i].Encode(r, &position)
		if o.kind != kindMessage {
			trailer{cmp.Or(o.trailer.handle, position.LogOffset), o.trailer.due}.appendTo(r)
		}
		secrets.Seal(f, offset, o.kind, topic.id)
		space, offset = space[len(f):], offset+int64(len(f))
		position.QueueOffset++
	}
}

// A priority says how much emergency space an append may use, and what it does if the prepared segments are too short.
type priority int

const (
	// priorityMessage uses no emergency space, and waits for the next segment.
	priorityMessage priority = iota
	// priorityLocked uses none either. It fails instead of waiting, for a caller inside withLock.
	priorityLocked
	// priorityControl is priorityLocked for topics and consumer offsets, which may use half of it.
	priorityControl
	// priorityEmergency may use all of it. It is for the retention loop, and prepares the next segment itself.
	priorityEmergency
)

// The appender is the one way into the log. It has no lock of its own: the pipeline's lock orders the appends.
type appender struct {
	*core
	clock        *storeClock
	pending      *pendingTable
	checkpointer *checkpointer
}

// submit appends what a producer has sent, which is one outgoing, if it is within the limits.
func (a *appender) submit(ctx context.Context, one []outgoing) (Receipt, error) {
	if err := a.check(&one[0]); err != nil {
		return Receipt{}, err
	}
	if err := a.checkpointer.awaitRoom(ctx); err != nil {
		return Receipt{}, err
	}
	return a.append(ctx, priorityMessage, one, nil)
}

func (a *appender) check(o *outgoing) error {
	if len(o.messages) == 0 {
		return invalid("an append needs at least one message")
	}
	for i := range o.messages {
		if err := o.messages[i].Check(); err != nil {
			return err
		}
	}
	if o.kind == kindMessage {
		return a.checkFits(o.size - min(o.messages[0].Allowance(), flush.AppendSlack))
	}
	return cmp.Or(a.checkFits(o.size+releaseMargin), a.pending.checkRoom(o.kind, o.size))
}

func (a *appender) checkFits(size int) error {
	if limit := a.pipeline.MaxAppend(); size > limit {
		return fmt.Errorf("%w: the messages take %d bytes when stored, but with this segment size one append holds %d", record.ErrTooLarge, size, limit)
	}
	return nil
}

// append puts the messages, and after them the control frame if there is one, in
// one reservation. A crash therefore keeps all of them or none.
func (a *appender) append(ctx context.Context, p priority, all []outgoing, closing *control) (Receipt, error) {
	if closing == nil {
		return a.appendIf(ctx, p, all, nil, nil)
	}
	return a.appendIf(ctx, p, all, []control{*closing}, nil)
}

// appendIf is append with any number of control frames. If check is not nil,
// it runs under the pipeline's lock, and an error from it cancels the append.
func (a *appender) appendIf(ctx context.Context, p priority, all []outgoing, closing []control, check func() error) (Receipt, error) {
	now := a.clock.nowMillis()
	reservation, err := a.reserve(ctx, reservationSize(all, closing), p, func(int64) error {
		if check != nil {
			if err := check(); err != nil {
				return err
			}
		}
		return a.assign(all, now)
	})
	if err != nil {
		return Receipt{}, err
	}
	return a.fill(reservation, all, closing), nil
}

func reservationSize(all []outgoing, closing []control) (size int) {
	for i := range all {
		size += all[i].size
	}
	for i := range closing {
		size += closing[i].size()
	}
	return size
}

// assign runs under the pipeline's lock.
func (a *appender) assign(all []outgoing, now int64) error {
	for i := range all {
		if topic := all[i].queue.topic; topic.deleted.Load() {
			return topic.Err()
		}
	}
	storeTime := a.clock.next(now)
	for i := range all {
		all[i].assign(storeTime)
	}
	return nil
}

// fill does the copying and the checksums, outside the lock.
func (a *appender) fill(reservation flush.Reservation, all []outgoing, closing []control) Receipt {
	defer reservation.Done()
	receipt := Receipt{end: reservation.End()}
	space, offset, secrets := reservation.Bytes, reservation.Offset, a.log.Secrets()
	for i := range all {
		o := &all[i]
		if o.kind == kindMessage {
			o.queue.raiseReservedEnd(receipt.end)
		}
		o.encode(space, offset, secrets)
		space, offset = space[o.size:], offset+int64(o.size)
	}
	for i := range closing {
		size := closing[i].size()
		closing[i].encode(space[:size], offset, secrets)
		space, offset = space[size:], offset+int64(size)
	}
	if len(all) > 0 {
		receipt.QueueOffset, receipt.LogOffset = all[0].position.QueueOffset, all[0].position.LogOffset
	}
	return receipt
}

// appendControl appends one control frame, and returns where it ends. If order is
// not nil, it runs under the pipeline's lock, and an error from it cancels the append.
func (a *appender) appendControl(ctx context.Context, p priority, c control, order func() error) (end int64, err error) {
	reservation, err := a.reserve(ctx, c.size(), p, func(int64) error {
		if order == nil {
			return nil
		}
		return order()
	})
	if err != nil {
		return 0, err
	}
	defer reservation.Done()
	c.encode(reservation.Bytes, reservation.Offset, a.log.Secrets())
	return reservation.End(), nil
}

// appendDurably appends control frames one by one, and returns once they are committed.
func (a *appender) appendDurably(p priority, frames []control) error {
	for _, c := range frames {
		if _, err := a.appendControl(context.Background(), p, c, nil); err != nil {
			return err
		}
	}
	return a.syncAll(context.Background())
}

func (a *appender) reserve(ctx context.Context, size int, p priority, order func(end int64) error) (flush.Reservation, error) {
	switch p {
	case priorityMessage:
		return a.pipeline.Reserve(ctx, size, flush.Message, order)
	case priorityLocked:
		return a.pipeline.TryReserve(ctx, size, flush.Message, order)
	case priorityControl:
		return a.pipeline.TryReserve(ctx, size, flush.Control, order)
	}
	for {
		reservation, err := a.pipeline.TryReserve(ctx, size, flush.Emergency, order)
		if _, noRoom := errors.AsType[*flush.NoRoomError](err); !noRoom {
			return reservation, err
		}
		if err := a.log.Allocator.Preallocate(); err != nil {
			return flush.Reservation{}, err
		}
	}
}
