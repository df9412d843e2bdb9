package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// A derived structure is built by applying the log's frames in order, and can be rebuilt
// the same way. To add one, implement this interface, list the structure in newDerivedSet,
// and give it a field in checkpointHead. One that has no files embeds memoryOnly.
type derived interface {
	// The first three methods run on the goroutine that applies the log, for which all appends wait. They
	// touch only memory, and take no lock that anyone holds across I/O or a walk over a whole structure.

	// kinds lists the kinds of frame that apply wants. Messages go to a messageSink instead.
	kinds() []segment.Kind
	// apply fails only for a frame that this build cannot understand.
	apply(f *frame) error
	// dropTopic forgets a topic that has been deleted. It runs under the catalog's lock.
	dropTopic(t *Topic)

	// checkpoint runs while no frame is applied, so it must be quick at any size. It may return the
	// slow part of its work, which completes c and makes the files that c names durable.
	checkpoint(c *checkpoint) (finish func() error)
	// restore starts an empty structure from a checkpoint. It touches no file.
	restore(c *checkpoint)

	// backlog says how much is waiting for flush. Any goroutine may call it.
	backlog() backlog
	// flush moves some of what is due from memory to files, and reports whether there is more.
	flush(beforeCheckpoint bool) (more bool, err error)
	// afterCheckpoint removes the files that only the previous checkpoint needed.
	afterCheckpoint(hurry func() bool) error
	// trim removes some of the files that cover only the log below logStart, and reports whether there may be more.
	trim(logStart int64, hurry func() bool) (more bool, err error)
	// reconcile follows restore, and removes the files that the checkpoint does not know.
	// It may return a function that rebuilds the missing ones once the log has been replayed.
	reconcile() (rebuildMissing func() error, err error)
	// verify reads all files, except those of the deleted topics, and lists the damaged ones.
	verify(deleted map[uint32]bool) ([]segment.Damage, error)
}

// A messageSink is a derived structure that wants the frames of kindMessage.
// Nearly all frames are of that kind, so one call takes several that follow each other in the log.
type messageSink interface {
	applyMessages(messages []frame)
}

// maxGathered is the most messages in one such call. So many stay in the processor's nearest cache.
const maxGathered = 32

// memoryOnly has the methods that do nothing for a structure that lives in memory and in the checkpoint.
type memoryOnly struct{}

func (memoryOnly) backlog() backlog                                 { return upToDate }
func (memoryOnly) flush(bool) (bool, error)                         { return false, nil }
func (memoryOnly) afterCheckpoint(func() bool) error                { return nil }
func (memoryOnly) trim(int64, func() bool) (bool, error)            { return false, nil }
func (memoryOnly) reconcile() (func() error, error)                 { return nil, nil }
func (memoryOnly) verify(map[uint32]bool) ([]segment.Damage, error) { return nil, nil }

// A backlog says how far the checkpointer lags behind the appends.
type backlog int

const (
	upToDate backlog = iota
	// behind makes the checkpointer remove files without pauses.
	behind
	// overloaded is the store's backpressure: appends wait.
	overloaded
)

func backlogOf(isBehind, isOverloaded bool) backlog {
	switch {
	case isOverloaded:
		return overloaded
	case isBehind:
		return behind
	}
	return upToDate
}

// A frame is a frame of the log, with the fields that several structures need decoded once.
type frame struct {
	segment.Frame
	offset int64
	// The rest is valid only for the kinds that have a record.
	record record.Record
	record.Summary
}

func (f *frame) decode(offset int64, raw segment.Frame) {
	f.Frame, f.offset = raw, offset
	switch raw.Kind() {
	case kindMessage:
		f.record = record.Record(raw.Payload())
	case kindTimer, kindHalf:
		f.record, _ = splitPending(raw)
	default:
		return
	}
	f.Read(f.record)
}

// derivedSet is all the derived structures of a store. It is the pipeline's flush.Sink.
type derivedSet struct {
	*core
	catalog *catalogTable
	queues  *queueTable
	keys    *keyIndex
	times   *timeline
	pending *pendingTable
	timers  *timerTable
	halves  *halfTable
	leases  *leaseTable
	epochs  *epochList
	// all has the order in which they see a frame and are restored. The other lists keep that order.
	all          []derived
	byKind       [][]derived
	messageSinks []messageSink

	// wake wakes the checkpointer, and checkpointDue is the log offset from which on a batch does so.
	wake          wait.Signal
	checkpointDue atomic.Int64
	// mayBeOverloaded is whether backlog was overloaded after the last batch. Every append reads it.
	mayBeOverloaded atomic.Bool

	// The padding keeps what the writer changes for every frame out of the cache line that appends read.
	_        cpu.CacheLinePad
	decoded  [maxGathered]frame
	messages atomic.Int64
}

func newDerivedSet(s *Store) *derivedSet {
	d := &derivedSet{core: s.core, wake: wait.NewSignal()}
	set := queue.NewSet(d.disk, d.dir, d.options.QueueLimits, d.wake)
	d.catalog = newCatalogTable(s, set, d.dropTopic)
	d.queues = &queueTable{core: d.core, damage: s.damage, catalog: d.catalog, set: set}
	d.keys = newKeyIndex(d.core, s.damage, d.wake)
	d.times = &timeline{core: d.core, clock: s.clock}
	d.timers = newTimerTable(d.core, s.damage, d.catalog, d.wake)
	d.halves = newHalfTable()
	d.pending = &pendingTable{core: d.core, queues: d.queues, timers: d.timers, halves: d.halves}
	d.leases = newLeaseTable()
	d.epochs = &epochList{log: d.log}
	d.all = []derived{d.catalog, d.queues, d.keys, d.times, d.pending, d.timers, d.halves, d.leases, d.epochs}

	d.byKind = make([][]derived, kindCount)
	for _, structure := range d.all {
		for _, kind := range structure.kinds() {
			d.byKind[kind] = append(d.byKind[kind], structure)
		}
		if sink, ok := structure.(messageSink); ok {
			d.messageSinks = append(d.messageSinks, sink)
		}
	}
	return d
}

// apply is the one path by which frames reach the structures, whether they were just written or are replayed. It counts the messages.
func (d *derivedSet) apply(frames []byte, offset int64) (messages int, err error) {
	for len(frames) > 0 {
		var size int
		if segment.Frame(frames).Kind() == kindMessage {
			var count int
			size, count = d.applyMessages(frames, offset)
			messages += count
		} else {
			size = segment.Frame(frames).Size()
			if err := d.applyOther(frames[:size:size], offset); err != nil {
				return messages, err
			}
		}
		frames, offset = frames[size:], offset+int64(size)
	}
	return messages, nil
}

// applyMessages applies some of the messages with which frames begins, and returns their size and number.
func (d *derivedSet) applyMessages(frames []byte, offset int64) (size, count int) {
	for ; count < maxGathered && size < len(frames) && segment.Frame(frames[size:]).Kind() == kindMessage; count++ {
		end := size + segment.Frame(frames[size:]).Size()
		d.decoded[count].decode(offset+int64(size), frames[size:end:end])
		size = end
	}
	for _, sink := range d.messageSinks {
		sink.applyMessages(d.decoded[:count])
	}
	return size, count
}

func (d *derivedSet) applyOther(raw segment.Frame, offset int64) error {
	kind := raw.Kind()
	if int(kind) >= len(d.byKind) || d.byKind[kind] == nil {
		return incompatible(kind, offset, errUnknownKind)
	}
	f := &d.decoded[0]
	f.decode(offset, raw)
	for _, structure := range d.byKind[kind] {
		if err := structure.apply(f); err != nil {
			return incompatible(kind, offset, err)
		}
	}
	return nil
}

func incompatible(kind segment.Kind, offset int64, cause error) error {
	return fmt.Errorf("%w: the frame of kind %d at log offset %d: %w", segment.ErrIncompatible, kind, offset, cause)
}

// Apply takes a batch that has been written, and reports whether a reader is waiting for any of it.
func (d *derivedSet) Apply(frames []byte, offset int64) (awaited bool) {
	d.queues.awaited = false
	messages, err := d.apply(frames, offset)
	if err != nil {
		panic(err) // this process made the frame
	}
	d.messages.Add(int64(messages))
	d.afterBatch()
	if offset >= d.checkpointDue.Load() {
		d.wake.Raise()
	}
	return d.queues.awaited
}

// afterBatch shows searches the new keys, and tells appends and the log what follows from the structures' sizes.
func (d *derivedSet) afterBatch() {
	d.keys.index.Publish()
	if now := d.backlog() == overloaded; now != d.mayBeOverloaded.Load() {
		d.mayBeOverloaded.Store(now)
	}
	// A snapshot must be written, and a segment's pending messages relocated, before that segment
	// can expire. The log keeps room prepared for both, so that retention can free even a full disk.
	pending := d.timers.total.Bytes + d.halves.bytes
	d.log.Allocator.SetHeadroom(d.catalog.snapshotSize() + d.leases.snapshotBytes + min(pending, d.options.SegmentSize)*9/8)
}

// Stage notes the queues' ends as of a log offset.
func (d *derivedSet) Stage(logOffset int64) { d.queues.stage(logOffset) }

// Publish shows readers the ends that were staged at or below a log offset.
func (d *derivedSet) Publish(logOffset int64) { d.queues.publish(logOffset) }

func (d *derivedSet) dropTopic(t *Topic) {
	for _, structure := range d.all {
		structure.dropTopic(t)
	}
}

// capture describes all structures at one log offset, and makes the files that it names durable.
func (d *derivedSet) capture(last bool) (*checkpoint, error) {
	c := &checkpoint{checkpointHead: checkpointHead{StoreID: d.log.StoreID()}, last: last}
	var finishes []func() error
	d.pipeline.Committer.WithApplyLock(func(applied int64) {
		c.Offset = applied
		for _, structure := range d.all {
			finishes = append(finishes, structure.checkpoint(c))
		}
	})
	return c, runAll(finishes)
}

// runAll calls the functions that are not nil, until one fails.
func runAll(steps []func() error) error {
	for _, step := range steps {
		if step == nil {
			continue
		}
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// restore loads the checkpoint and returns the log offset to replay from. If it fails, it has restored nothing.
func (d *derivedSet) restore() (int64, error) {
	c, err := readCheckpoint(d.core)
	if err != nil {
		return 0, err
	}
	for _, structure := range d.all {
		structure.restore(c)
	}
	return c.Offset, nil
}

func (d *derivedSet) backlog() (worst backlog) {
	for _, structure := range d.all {
		worst = max(worst, structure.backlog())
	}
	return worst
}

func (d *derivedSet) isBehind() bool { return d.backlog() >= behind }

// flush takes one step, and reports whether there are more.
func (d *derivedSet) flush(beforeCheckpoint bool) (more bool, err error) {
	for _, structure := range d.all {
		hasMore, flushErr := structure.flush(beforeCheckpoint)
		more, err = more || hasMore, errors.Join(err, flushErr)
	}
	return more, err
}

func (d *derivedSet) afterCheckpoint() (err error) {
	for _, structure := range d.all {
		err = errors.Join(err, structure.afterCheckpoint(d.isBehind))
	}
	return err
}

// trim takes one step, and reports whether there may be more. It takes all steps, without pauses, if
// atOnce is set. It also does so if a removal fails, since each failed round costs a second without a flush.
func (d *derivedSet) trim(logStart int64, atOnce bool) (more bool, err error) {
	hurry := func() bool { return atOnce || d.isBehind() }
	for {
		more = false
		for _, structure := range d.all {
			hasMore, trimErr := structure.trim(logStart, hurry)
			more, err = more || hasMore, cmp.Or(err, trimErr)
		}
		if !more || !atOnce && err == nil {
			return more, err
		}
	}
}

// reconcile also removes the files that have expired since the checkpoint.
func (d *derivedSet) reconcile() (rebuildMissing func() error, err error) {
	_, err = d.trim(d.log.Start(), true)
	var rebuilds []func() error
	for _, structure := range d.all {
		rebuild, reconcileErr := structure.reconcile()
		rebuilds, err = append(rebuilds, rebuild), errors.Join(err, reconcileErr)
	}
	return func() error { return runAll(rebuilds) }, err
}

// verify restores the checkpoint, and lists the damage in it and in the files that it names.
func (d *derivedSet) verify(deleted map[uint32]bool) (damage []segment.Damage, err error) {
	// It is no fault if there is no checkpoint to use: the store crashed young, or retention has overtaken it.
	if _, err := d.restore(); errors.Is(err, errCheckpointDamaged) {
		return []segment.Damage{{File: checkpointPath(d.dir)}}, nil
	} else if _, failedRead := errors.AsType[*fs.PathError](err); failedRead && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, structure := range d.all {
		found, err := structure.verify(deleted)
		if err != nil {
			return nil, err
		}
		damage = append(damage, found...)
	}
	return damage, d.background.Err()
}

// scanRecords reads the log to rebuild a derived file. It visits the frames that
// have not expired, and whose records have log offsets in [first, last].
func scanRecords(c *core, damage *damageTracker, first, last int64, visit func(*frame) error) error {
	from := first - segment.FrameHeaderSize
	var f frame
	for {
		err := c.log.Reader.Scan(c.background, max(from, c.log.Start()), last, visitor{
			frame: func(offset int64, raw segment.Frame) error {
				if !hasRecord(raw.Kind()) {
					return nil
				}
				from = offset + int64(len(raw))
				f.decode(offset, raw)
				return visit(&f)
			},
			damage: func(r segment.Range, _ []byte) { damage.add(r, byReplay) },
		})
		if !errors.Is(err, segment.ErrExpired) {
			return err
		}
	}
}
