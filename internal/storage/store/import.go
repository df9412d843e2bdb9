package store

import (
	"context"
	"errors"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

const (
	importJob = "import"
	backupJob = "backup"
)

// An Importer is a new store that takes messages with the offsets and times
// that they had elsewhere. It is for one goroutine.
type Importer struct {
	*Store
	storeTime int64
}

// An ImportSource says what an import must keep clear of.
type ImportSource struct {
	Dirs []string
	// LogEnd is beyond every log offset that the source has given out.
	LogEnd int64
}

// Import makes a store in dir, which is new or empty, and has fill put things in it.
//
// Its log begins after the source's. So an offset id from before names no other
// message, and the log is one whose start has expired: in such a log a queue may begin
// at any offset, for a rebuild and for a replica too.
func Import(dir string, options Options, source ImportSource, fill func(*Importer) error) error {
	options.Flush, options.RetentionAge, options.RetentionSize = flush.Sync, 0, 0
	options, err := options.complete()
	if err != nil {
		return err
	}
	return fillDir(dir, source.Dirs, importJob, func() (err error) {
		if options.Disk, _, err = disk.Open(dir, options.IO); err != nil {
			return err
		}
		log, err := segment.Open(options.Disk, dir, options.SegmentSize, true)
		if err == nil {
			err = log.Recovery.Reset(log.Origin(), disk.AlignUp(source.LogEnd+1), 0)
			log.Close()
		}
		if err != nil {
			return errors.Join(err, options.Disk.Close())
		}
		s, err := Open(dir, options)
		if err != nil {
			return err
		}
		s.pipeline.Committer.WithApplyLock(func(int64) { s.derived.queues.startExpired = true })
		err = fill(&Importer{Store: s})
		if err == nil {
			err = s.Sync(context.Background())
		}
		s.pipeline.Committer.WithApplyLock(func(int64) { s.derived.queues.startExpired = false })
		return errors.Join(err, s.Close())
	})
}

// SkipTo makes next the offset of a queue's next message. A queue that has had none begins there. Another gets gaps.
func (im *Importer) SkipTo(ctx context.Context, q *Queue, next int64) error {
	if next <= q.next {
		return nil
	}
	frame := control{kind: kindQueueEnds, topic: q.topic.id, payload: appendQueueEnd(nil, q.id, next)}
	return im.withLock(ctx, &im.catalog.mu, func() error {
		_, err := im.appender.appendControl(ctx, priorityControl, frame, func() error {
			q.next = next
			return nil
		})
		return err
	})
}

// End is the offset of a queue's next message.
func (im *Importer) End(q *Queue) int64 { return q.next }

// StoreTime is that of the newest message. Store time never goes back, so Append raises an earlier one to it.
func (im *Importer) StoreTime() int64 { return im.storeTime }

// Append submits a queue's next message.
func (im *Importer) Append(ctx context.Context, q *Queue, message record.Message, storeTime int64) error {
	return im.submit(ctx, newOutgoing(q, kindMessage, []record.Message{message}, trailer{}), storeTime)
}

// AppendTimer is Queue.Schedule, except that timers which are overdue keep their order.
func (im *Importer) AppendTimer(ctx context.Context, q *Queue, message record.Message, storeTime, due int64) error {
	return im.submit(ctx, newOutgoing(q, kindTimer, []record.Message{message}, trailer{due: max(due, 1)}), storeTime)
}

// AppendHalf is Queue.Prepare.
func (im *Importer) AppendHalf(ctx context.Context, q *Queue, message record.Message, storeTime, checkAt int64) error {
	return im.submit(ctx, newOutgoing(q, kindHalf, []record.Message{message}, trailer{due: checkAt}), storeTime)
}

func (im *Importer) submit(ctx context.Context, o outgoing, storeTime int64) error {
	o.imported, o.position.StoreTime = true, max(im.storeTime, storeTime)
	if _, err := im.appender.submit(ctx, []outgoing{o}); err != nil {
		return err
	}
	im.storeTime = o.position.StoreTime
	return nil
}
