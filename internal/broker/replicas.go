package broker

import (
	"cmp"
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Copies is what a broker that waits for its replicas says when it lacks them.
type Copies interface {
	// Refusal is the answer to a new send, or nil if it is taken.
	Refusal() error
	// Shortfall is the answer to a send that is committed without its copies, or that
	// timed out. Nil leaves a timeout to the disk.
	Shortfall(timedOut bool) error
}

// A Part is a broker's place among those of its name. The zero value is a broker alone.
type Part struct {
	// ID and Role are as RocketMQ shows them.
	ID   int64
	Role string
	// Copies is set on a master or a leader that waits for replicas.
	Copies Copies
	// Side is set on a slave, and takes its consumers' offsets.
	Side *offsets.Side
	// Followers is set on a master or a leader, and Master, which returns its replica address, on a slave.
	Followers func() []Follower
	Master    func() string
}

var errSlave = wire.Errorf(wire.Unavailable, "this broker is a slave, and takes no writes")

// checkCopies refuses a write that could not get its copies.
func (b *Broker) checkCopies() error {
	if b.config.Copies == nil {
		return nil
	}
	return b.config.Copies.Refusal()
}

// awaitSafe returns nil once a ticket is acknowledged and has its copies, unless the master goes on alone.
func (b *Broker) awaitSafe(ctx context.Context, ticket store.Receipt) error {
	switch err := b.store.Await(ctx, ticket); {
	case errors.Is(err, context.DeadlineExceeded):
		return b.timeout()
	case err != nil || b.store.Copied(ticket):
		return err
	}
	err := b.config.Copies.Shortfall(false)
	if failure, _ := classify(err); countsAsSent(failure.Code) {
		return nil
	}
	return err
}

// timeout is the answer to a write that was not acknowledged in time.
func (b *Broker) timeout() error {
	if b.config.Copies == nil {
		return errFlushTimeout
	}
	return cmp.Or(b.config.Copies.Shortfall(true), errFlushTimeout)
}

// countsAsSent is true of the codes by which a master that goes on alone says so.
func countsAsSent(code int) bool { return code == wire.NoSlave || code == wire.SlaveTimeout }

// AdoptOffsets takes over the offsets that consumers committed on a slave.
func (b *Broker) AdoptOffsets(ctx context.Context, list []offsets.Position) error {
	return b.offsets.Adopt(ctx, list)
}

// catchUp has a slave's tables show what has come with the log.
func (b *Broker) catchUp() error {
	changes := b.store.TakeChanges()
	changes.TooMany = changes.TooMany || b.missedChanges
	topicsErr := b.topics.Follow(changes)
	regrouped, groupsErr := b.settings.Follow(changes)
	redirected, offsetsErr := b.offsets.Follow(changes)
	for t := range changes.Topics {
		if t.Err() != nil {
			b.stats.Drop(t.Name(), "")
		}
	}
	if changes.TooMany || len(changes.Topics) > 0 || regrouped || redirected {
		b.epoch.Add(1)
	}
	err := errors.Join(topicsErr, groupsErr, offsetsErr)
	b.missedChanges = err != nil && !changes.TooMany
	return err
}
