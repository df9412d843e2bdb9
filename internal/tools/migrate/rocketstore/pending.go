package rocketstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// The properties of the records in RocketMQ's own topics.
const (
	propertySlot        = "TIMER_OUT_MS"
	propertyRolls       = "TIMER_ROLL_TIMES"
	propertyFirstOffset = "TRAN_PREPARED_QUEUE_OFFSET"
)

// bookkeepingProperties mean nothing once a message has left those topics.
var bookkeepingProperties = []string{
	record.PropertyRealTopic, record.PropertyRealQueue, propertySlot, propertyRolls, "TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS",
	record.PropertyChecks, propertyFirstOffset, "__CRC32#",
}

// maxPending bounds the delays, timers and transactions that are open at one point of the log, and so the memory.
const maxPending = 1 << 24

const lostPop = "POP deliveries that may be unacknowledged"

var errPop = errors.New("stop the POP consumers, and leave RocketMQ running until their invisible time has passed")

type pendingKind uint8

const (
	delay pendingKind = iota
	timer
	half
)

// A pendingRecord is a record that waits in one of RocketMQ's own topics.
type pendingRecord struct {
	logOffset int64
	// due is 0 for a half message. A timer's slot is its time, rounded down.
	due, slot int64
	size      int32
	kind      pendingKind
	// done is what RocketMQ's checkpoint says.
	done bool
}

// A fingerprint is what a message has in common with the copies that RocketMQ makes of it.
type fingerprint = xxh3.Uint128

// fingerprintOf leaves out the count of deliveries unless told, since a half message's copies lose it.
func fingerprintOf(r record.Record, reconsumed int32) fingerprint {
	var room [256]byte
	b := be.AppendUint32(be.AppendUint32(be.AppendUint64(room[:0], uint64(r.BornTime())), bodyChecksum(r)), uint32(reconsumed))
	b = r.BornHost().AppendTo(b)
	topic, labels := r.Topic(), r.Properties().Labels()
	switch string(topic) {
	case delayTopic, timerTopic, halfTopic, topics.Undecided:
		topic = r.Properties().Get(record.PropertyRealTopic)
		b = append(b, r.Properties().Get(record.PropertyRealQueue)...)
	default:
		b = strconv.AppendInt(b, int64(r.QueueID()), 10)
	}
	for _, part := range [][]byte{topic, labels.UniqueKey, labels.Tag, labels.SpacedKeys} {
		b = append(append(b, record.ValueEnd), part...)
	}
	return xxh3.Hash128(b)
}

func numberIn(r record.Record, property string) (int64, error) {
	n, err := strconv.ParseInt(string(r.Properties().Get(property)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the property %s: %w", property, err)
	}
	return n, nil
}

// noteOutcome sees whether a record ends one that waits.
func (j *job) noteOutcome(r record.Record) {
	if r.SysFlag()&record.FlagTransaction == record.FlagCommitted || string(r.Topic()) == topics.Undecided {
		j.halves.settle(fingerprintOf(r, 0))
	}
	if j.waiting.count > 0 && !isBookkeeping(string(r.Topic())) {
		j.waiting.noteDelivery(r)
	}
}

func (j *job) takeBookkeeping(q *queue, r record.Record) error {
	p := pendingRecord{logOffset: r.LogOffset(), size: int32(len(r))}
	switch q.topic {
	case delayTopic:
		var err error
		if p.due, err = q.headCode(j.root); err != nil {
			return err
		}
		p.kind, p.done = delay, q.next < j.delays.Table[q.id+1]
		j.waiting.add(r, p)
	case timerTopic:
		var err error
		if p.slot, err = numberIn(r, propertySlot); err != nil {
			return j.lose("damaged messages", q.topic, 1, err)
		}
		p.kind, p.done = timer, q.next < j.timerOffset && p.slot < j.timerTime
		j.waiting.addTimer(r, p)
	case halfTopic:
		p.kind, p.done = half, q.next < j.offsets.Table[halfTopic+"@"+checkerGroup][q.id]
		j.halves.add(r, q.next, p)
	case verdictTopic:
		j.halves.noteVerdicts(r)
	default:
		// The reviver's offset is that of the last record that it has dealt with.
		if revived, ok := j.offsets.Table[q.topic+"@"+reviveGroup][q.id]; isPopDelivery(r) && (!ok || q.next > revived) {
			return j.lose(lostPop, q.topic, 1, errPop)
		}
	}
	if j.waiting.count+len(j.waiting.cancelled)+len(j.halves.byOffset) > maxPending {
		return fmt.Errorf("more than %d delays, timers and transactions wait at once, which is the limit of an import", maxPending)
	}
	return nil
}

func isPopDelivery(r record.Record) bool {
	return bytes.Equal(r.Properties().Get(record.PropertyTag), []byte("ck"))
}

// copyPending brings over what the whole log has not ended.
func (j *job) copyPending(ctx context.Context) error {
	pending := slices.DeleteFunc(slices.Concat(j.waiting.all(), j.halves.all()), func(p pendingRecord) bool { return p.done })
	slices.SortFunc(pending, func(a, b pendingRecord) int { return cmp.Compare(a.logOffset, b.logOffset) })
	for i, p := range pending {
		j.progress("pending messages", float64(i)/float64(len(pending)))
		r, err := j.record(p.logOffset, int(p.size), 16<<10)
		if err = cmp.Or(ctx.Err(), err); err == nil && !j.waiting.isCancelled(r, p) {
			err = j.copyPendingRecord(ctx, r, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) copyPendingRecord(ctx context.Context, r record.Record, p pendingRecord) error {
	topic := string(r.Properties().Get(record.PropertyRealTopic))
	switch f := j.plans[topic]; {
	case strings.HasPrefix(topic, revivePrefix):
		if isPopDelivery(r) {
			return j.lose(lostPop, topic, 1, errPop)
		}
		return nil
	case topic != "" && (f == nil || f.role == deleted):
		j.note("pending messages of a deleted topic were left out", topic, 1)
		return nil
	case f == nil || f.target == nil:
		return j.lose("pending messages of a topic that was left out", topic, 1, nil)
	}
	err := j.appendPending(ctx, j.plans[topic].target, r, p)
	if errors.Is(err, record.ErrTooLarge) || errors.Is(err, store.ErrTooManyPending) || errors.Is(err, errDamaged) || errors.As(err, new(*wire.Error)) {
		return j.lose("pending messages that the store cannot take", topic, 1, err)
	}
	return err
}

func (j *job) appendPending(ctx context.Context, t *store.Topic, r record.Record, p pendingRecord) error {
	id, err := numberIn(r, record.PropertyRealQueue)
	if err != nil || id < 0 || id >= store.MaxTopicQueues {
		return fmt.Errorf("the log in %s %w: the record names no queue", j.log.locate(p.logOffset), errDamaged)
	}
	if int(id) >= len(t.Queues()) { // the topic has had more queues
		if _, err := j.target.Catalog().PutTopic(ctx, t.Name(), int(id)+1, t.Settings()); err != nil {
			return err
		}
	}
	q, d, count := t.Queues()[id], r.Message(), &j.report.Delays
	d.Properties = nil
	for name, value := range r.Properties().All() {
		if !slices.Contains(bookkeepingProperties, string(name)) {
			d.Properties = record.AppendProperty(d.Properties, string(name), value)
		}
	}
	switch p.kind {
	case half:
		var checkAt int64
		if checkAt, err = transactions.Defaults.FirstCheck(d.Properties, time.UnixMilli(r.StoreTime())); err == nil {
			count, err = &j.report.Transactions, j.target.AppendHalf(ctx, q, d, r.StoreTime(), checkAt)
		}
	case timer:
		count = &j.report.Timers
		fallthrough
	default:
		err = j.target.AppendTimer(ctx, q, d, r.StoreTime(), p.due)
	}
	if err == nil {
		*count++
	}
	return err
}
