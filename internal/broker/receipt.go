package broker

import (
	"cmp"
	"context"
	"errors"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// errFlushTimeout must not get RocketMQ's code for a flush timeout, because clients count that as sent.
var errFlushTimeout = errs.DiskSlow.Errorf("the disk has not confirmed the write in time; it may be stored, but it is not acknowledged")

// A Receipt stands for a write that has been submitted. Receipts complete in the order in which they were given out.
// The zero value is complete.
type Receipt struct {
	write store.Receipt
	// isMessage makes it an error if the write is committed without its replicas.
	isMessage bool
}

// Before reports whether r completes earlier than other may.
func (r Receipt) Before(other Receipt) bool { return r.write.Before(other.write) }

// Await returns nil once a write may be acknowledged. An error whose kind IsStored says that a master has gone on alone.
func (b *Broker) Await(ctx context.Context, r Receipt) error { return b.await(ctx, r) }

// Poll is Await that does not wait.
func (b *Broker) Poll(r Receipt) (done bool, err error) {
	if !b.store.Acknowledged(r.write) {
		return false, nil
	}
	return true, b.replicasOf(r)
}

// Notify has w woken once Await would return, and reports false if that is so already. A watcher waits for one receipt at a time.
func (b *Broker) Notify(w *wait.Watcher, r Receipt) bool {
	return b.store.NotifyAcknowledged(w, r.write)
}

// StopNotifying undoes Notify.
func (b *Broker) StopNotifying(w *wait.Watcher) { b.store.StopNotifying(w) }

// UsesRing reports whether the store does its I/O through io_uring. If so, a lane's operations can be queued on any ring.
func (b *Broker) UsesRing() bool {
	backend, _ := b.store.Backend()
	return backend == disk.Uring
}

// WaitsForPageCache reports whether sends are now acknowledged by writes to the page cache.
func (b *Broker) WaitsForPageCache() bool { return b.store.WaitsForPageCache() }

// NewLane lets a front end's event loop write the log itself.
func (b *Broker) NewLane(submit func(op disk.Op, tag int) error) *flush.Lane {
	return b.store.NewLane(submit)
}

func (s *state) await(ctx context.Context, r Receipt) error {
	switch err := s.store.Await(ctx, r.write); {
	case err == nil:
		return s.replicasOf(r)
	case !errors.Is(err, context.DeadlineExceeded):
		return err
	case s.config.Replicas == nil:
		return errFlushTimeout
	}
	return cmp.Or(s.config.Replicas.UnderReplicated(true), errFlushTimeout)
}

// replicasOf is the outcome of a write that is committed.
func (s *state) replicasOf(r Receipt) error {
	if r.isMessage && !s.store.Replication().IsReplicated(r.write) {
		return s.config.Replicas.UnderReplicated(false)
	}
	return nil
}
