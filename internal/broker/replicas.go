package broker

import (
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/broker/offsets"
)

// Copies says whether the other nodes of a broker's name keep up.
type Copies interface {
	// Refusal is the error for a new send, or nil if it is taken.
	Refusal() error
	// Shortfall is the error for a send that is committed without its replicas, or that
	// has timed out. Nil blames a timeout on the disk.
	Shortfall(timedOut bool) error
}

// A Part is a broker's role among those of its name. The zero value is a broker alone.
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

// A Follower is a replica that is connected to this broker.
type Follower struct {
	Address string
	InSync  bool
	// Lag is how many bytes of the log are not durable on it.
	Lag int64
}

func (p *Part) isSlave() bool { return p.Side != nil }

// checkReplicas rejects a write that could not get its replicas.
func (p *Part) checkReplicas() error {
	if p.Copies == nil {
		return nil
	}
	return p.Copies.Refusal()
}

// AdoptOffsets takes over the offsets that consumers committed on a slave.
func (b *Broker) AdoptOffsets(ctx context.Context, list []offsets.Position) error {
	return b.offsets.Adopt(ctx, list)
}

// followMaster makes a slave's tables show what has come with the log.
func (b *Broker) followMaster() error {
	changes := b.store.Catalog().TakeChanges()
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
		b.generation.Add(1)
	}
	err := errors.Join(topicsErr, groupsErr, offsetsErr)
	b.missedChanges = err != nil && !changes.TooMany
	return err
}
