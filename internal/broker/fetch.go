package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/uringmq/uringmq/internal/broker/filters"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Fetch is a request for messages that has been admitted. It may move to another goroutine than its session's.
//
// Its owner calls Read or TryRead. While the status is Waiting, the owner calls Watch and reads again once it is woken, with
// one Park before the first Watch. It waits on the queue's own offset, so a message that arrives after a read wakes it at once.
// A Fetch that is over may be used for another request.
type Fetch struct {
	consumer *Consumer
	reader   *reader
	queue    *store.Queue
	filter   filters.Filter
	limits   store.ReadLimits
	// from and consumed are the request's. The next read begins at next, which is where a redirected consumer must go.
	from, consumed, next int64
	redirected           bool
	// admitted is the queue's mark, and interrupts the consumer's count, when the request came.
	admitted   store.Mark
	interrupts int64

	maxWait time.Duration
	mayWait bool
	// owner is set by Park.
	owner   FetchOwner
	watcher *store.Watcher
	listing listing
}

// A FetchOwner hears when a parked fetch is worth reading again.
type FetchOwner interface {
	// Wake is called once for each Watch, from any goroutine and often in the middle of a commit.
	// It must not block, or use the fetch or the store.
	Wake()
}

// A FetchStatus is the outcome of a Read. With any but Waiting, the consumer goes on from the records' Next.
type FetchStatus uint8

const (
	// Found says that the records have messages.
	Found FetchStatus = iota
	// Waiting says that there is nothing to report yet.
	Waiting
	// NothingNew says that the consumer is at the queue's end.
	NothingNew
	// Again says that the consumer should ask again at once: the filter has passed over messages, or its group has changed.
	Again
	// OutOfRange says that the queue does not have the offset.
	OutOfRange
	// Redirected says that the group's offset has been reset, or is from another history of the queue.
	Redirected
)

// Read reads what the queue has now.
func (f *Fetch) Read(ctx context.Context, out *store.Records) (status FetchStatus, err error) {
	if f.redirected {
		out.Min, out.Max, err = f.queue.Bounds(ctx)
		status, out.Next = Redirected, max(f.next, out.Min)
	} else {
		status, err = f.read(ctx, out)
	}
	if err == nil && status != Waiting {
		f.count(out)
	}
	return status, err
}

// TryRead is Read that waits for nothing. If it reports false, the owner must call Read instead.
func (f *Fetch) TryRead(out *store.Records) (status FetchStatus, ok bool) {
	if f.redirected {
		return 0, false
	}
	if !f.queue.Shows(f.admitted) {
		// Messages that were acknowledged before the request need an fsync, which a Watch asks for too.
		if readable := f.queue.Visible() - max(f.next, 0); readable < int64(cmp.Or(f.limits.Count, store.DefaultReadCount)) || f.filter.IsSQL() {
			return Waiting, f.mayWait && f.next == f.queue.Visible()
		}
	}
	out.NoWait = true
	status, err := f.Read(context.Background(), out)
	out.NoWait = false
	return status, err == nil
}

func (f *Fetch) read(ctx context.Context, out *store.Records) (FetchStatus, error) {
	from := f.next
	err := f.filter.Read(ctx, f.queue, from, f.limits, out)
	if f.consumer.config.isSlave() && from > out.Max && errors.Is(err, store.ErrOutOfRange) {
		out.Next, err = from, nil // The consumer has had more from the master than this slave has.
	}
	switch {
	case errors.Is(err, store.ErrOutOfRange):
		if from > out.Max {
			out.Next = max(f.rewind(), out.Min)
		}
		return OutOfRange, nil
	case err != nil:
		return 0, err
	case f.IsParked() && f.isOutdated():
		// The next fetch finds out what has changed.
		out.Release()
		out.Next = from
		return Again, nil
	case len(out.List) > 0:
		return Found, nil
	case f.mayWait && (out.Next == from || f.IsParked()):
		f.next = out.Next
		return Waiting, nil
	case out.Next == f.from:
		return NothingNew, nil
	}
	return Again, nil
}

// Park counts the fetch among those that wait, and returns how long it may. After it has succeeded, the owner must call Unpark.
func (f *Fetch) Park(owner FetchOwner) (time.Duration, error) {
	if err := f.consumer.parked.add(f.filter); err != nil {
		return 0, err
	}
	if f.watcher == nil {
		f.watcher = store.NewWatcher(f.wake)
	}
	f.owner = owner
	f.consumer.waiting.add(f)
	return f.maxWait, nil
}

// Watch has the owner woken once a read is worth making. The owner must leave the fetch alone until then.
func (f *Fetch) Watch() { f.consumer.waiting.watch(f) }

// wake ends a Watch. After an error, the next read is the last.
func (f *Fetch) wake(err error) {
	f.mayWait = err == nil
	f.owner.Wake()
}

// Unpark undoes Park.
func (f *Fetch) Unpark() {
	f.consumer.waiting.remove(f)
	f.consumer.parked.remove(f.filter)
}

// IsParked reports whether the fetch has had to wait.
func (f *Fetch) IsParked() bool { return f.owner != nil }

// Reset lets go of all that a fetch that is over refers to.
func (f *Fetch) Reset() { *f = Fetch{watcher: f.watcher} }

// isOutdated reports whether what let the fetch in has changed while it waited. The
// generation alone cannot tell, since it also moves for other groups and topics.
func (f *Fetch) isOutdated() bool {
	c, r := f.consumer, f.reader
	if r.resubscriptions != c.resubscriptions.Load() {
		return true
	}
	if r.generation == c.generation.Load() {
		return false
	}
	settings := c.settings.Get(r.group)
	return f.interrupts != c.waiting.interrupts.Load() || settings.MayConsume != r.settings.MayConsume || settings.MayBroadcast != r.settings.MayBroadcast ||
		c.offsets.IsRedirected(r.group, f.queue) || c.stats.Find(f.queue.Topic().Name(), r.group) != r.meters
}

// rewind is for a consumer beyond its queue's end. The messages before that end may all be new to it.
func (f *Fetch) rewind() int64 {
	if isSystemGroup(f.reader.group) {
		return 0
	}
	to := f.consumer.offsets.Rewind(f.position())
	f.logRedirect(to)
	return to
}

func (f *Fetch) position() offsets.Pull {
	at, member := offsets.Pull{Queue: f.queue, From: f.from, Commit: f.consumed}, &f.reader.member
	at.Group, at.Push = f.reader.group, member.PushID()
	if member.IsBroadcast() {
		at.Member = member.ClientID
	}
	return at
}

func (f *Fetch) logRedirect(to int64) {
	f.consumer.logger.Info("moving a consumer, whose offset was reset or is from another history of the queue",
		"group", f.reader.group, "topic", f.queue.Topic().Name(), "queue", f.queue.ID(), "offset", f.from, "to", to)
}

func (f *Fetch) count(out *store.Records) {
	f.reader.pulled.Store(out.Next)
	if len(out.List) == 0 {
		f.consumer.stats.Misses.Add(stats.Totals{Requests: 1})
		return
	}
	size := out.Size()
	f.consumer.stats.Gets.Count(len(out.List), size)
	f.reader.meters.Gets.Count(len(out.List), size)
}
