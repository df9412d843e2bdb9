package broker

import (
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/broker/offsets"
)

// Replicas says whether the other nodes of a broker's name keep up.
type Replicas interface {
	// AdmitSend is the error for a new send, or nil if it is taken.
	AdmitSend() error
	// UnderReplicated is the error for a send that is committed without its replicas, or that
	// has timed out. Nil blames a timeout on the disk.
	UnderReplicated(timedOut bool) error
}

// A Role is a broker's role among those of its name. The zero value is a broker alone.
type Role struct {
	// ID and Role are as RocketMQ shows them.
	ID       int64
	RoleName string
	// Replicas is set on a master or a leader that waits for replicas.
	Replicas Replicas
	// SlaveOffsets is set on a slave, and takes its consumers' offsets.
	SlaveOffsets *offsets.Slave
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

func (p *Role) isSlave() bool { return p.SlaveOffsets != nil }

// checkReplicas rejects a write that could not get its replicas.
func (p *Role) checkReplicas() error {
	if p.Replicas == nil {
		return nil
	}
	return p.Replicas.AdmitSend()
}

// AdoptOffsets takes over the offsets that consumers committed on a slave.
func (b *Broker) AdoptOffsets(ctx context.Context, list []offsets.Entry) error {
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
