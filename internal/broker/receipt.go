package broker

import (
	"cmp"
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/store"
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

// Await returns nil once a write may be acknowledged. An error whose kind IsStored says that a master has gone on alone.
func (b *Broker) Await(ctx context.Context, r Receipt) error { return b.await(ctx, r) }

// Poll is Await that does not wait.
func (b *Broker) Poll(r Receipt) (done bool, err error) {
	if !b.store.Acknowledged(r.write) {
		return false, nil
	}
	return true, b.replicasOf(r)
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
