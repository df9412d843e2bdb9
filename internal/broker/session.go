package broker

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const maxClientIDLength = 1024

// A Client is a connection or a stream, as its front end lets the broker call it. Any goroutine may call these methods.
type Client interface {
	transactions.Producer
	// Address is where the client is.
	Address() netip.AddrPort
	// GroupChanged tells the client to divide a group's queues again. It must not block.
	GroupChanged(group string)
	// ResetOffsets moves a member of a broadcast group, which keeps its own offsets. It does not wait for the client.
	ResetOffsets(as groups.Library, reset *ResetRequest, to []QueueOffset) error
}

// A Session is the broker's side of one client. Its methods, and those of its Producer and its
// Consumer, are for one goroutine at a time, and take effect in the order of the calls.
type Session struct {
	Producer Producer
	Consumer Consumer

	*state
	client Client
	sender sender
}

// A Member is a client in a group, as its last heartbeat showed it.
type Member = groups.Member[*Session]

// Connect begins a session. The caller must close it.
func (b *Broker) Connect(client Client) *Session {
	s := &Session{state: b.state, client: client}
	s.Producer.init(s.state, s)
	s.Consumer.init(s)
	return s
}

// Client returns what Connect was given. Any goroutine may call it.
func (s *Session) Client() Client { return s.client }

// Close takes the client out of its groups, ends the wait of its parked fetches, and ends the leases that were renewed for it.
func (s *Session) Close() {
	s.consumers.LeaveAll(s)
	s.producers.LeaveAll(s)
	s.senders.close(s)
	s.clientIDs.release(s)
	s.Consumer.waiting.interrupt()
	s.Consumer.holder.drop(s.pop)
}

// Memory is the size of the buffers that the session's load has grown.
func (s *Session) Memory() int { return s.Producer.memory() + s.Consumer.memory() }

// Shrink drops those buffers.
func (s *Session) Shrink() {
	s.Producer.shrink()
	s.Consumer.forgetReaders()
}

// GroupChanged implements groups.Connection. It is never called once the session has left its groups.
func (s *Session) GroupChanged(group string) {
	if s.settings.Get(group).Notify {
		s.client.GroupChanged(group)
	}
}

// A Heartbeat lists the groups that a client is in. Its memberships run out unless it repeats them.
type Heartbeat struct {
	ClientID string
	groups.Library
	Producers []string
	Consumers []groups.Declaration
}

// Heartbeat joins the groups, or renews the memberships. An error about one group does not affect the others.
func (s *Session) Heartbeat(ctx context.Context, user *auth.Principal, beat *Heartbeat) (failure error) {
	if err := cmp.Or(beat.authorize(user), beat.check()); err != nil {
		return err
	}
	if len(beat.Producers) > 0 && s.config.ACL != nil {
		if err := s.clientIDs.claim(s, user, beat.ClientID); err != nil {
			return err
		}
	}
	member := Member{Conn: s, ID: beat.ClientID, Library: beat.Library, Seen: time.Now()}
	for _, group := range beat.Producers {
		_, err := s.producers.Join(member, groups.Declaration{Group: group})
		failure = cmp.Or(failure, err)
	}
	s.senders.heartbeat(s, beat.ClientID, beat.Producers)
	for _, declared := range beat.Consumers {
		failure = cmp.Or(failure, s.Consumer.join(ctx, member, declared))
	}
	return failure
}

// Leave takes the client out of a producer group and a consumer group. Either name may be empty.
func (s *Session) Leave(producerGroup, consumerGroup string) {
	s.Consumer.forgetReaders()
	s.consumers.Leave(s, consumerGroup)
	s.producers.Leave(s, producerGroup)
	s.senders.leave(s, producerGroup)
}

func (beat *Heartbeat) authorize(user *auth.Principal) (err error) {
	for _, c := range beat.Consumers {
		err = cmp.Or(err, user.Allow(auth.UseGroup, []byte(c.Group)))
		for _, s := range c.Subscriptions {
			err = cmp.Or(err, user.Allow(auth.Subscribe, []byte(s.Topic)))
		}
	}
	return err
}

func (beat *Heartbeat) check() error {
	if err := checkClientID(beat.ClientID); err != nil && len(beat.Producers)+len(beat.Consumers) > 0 {
		return err
	}
	for _, group := range beat.Producers {
		// The name is only ever shown, so RocketMQ takes any.
		if len(group) > record.MaxNameLength {
			return errs.Invalid.Errorf("a producer group's name has more than the limit of %d bytes", record.MaxNameLength)
		}
		if err := checkPrintable("a producer group's name", group); err != nil {
			return err
		}
	}
	for _, c := range beat.Consumers {
		if err := checkGroupName(c.Group); err != nil {
			return err
		}
		if err := record.CheckTopic(record.RetryPrefix + c.Group); err != nil {
			return errs.Invalid.Errorf("group %s cannot have a retry topic: %v", c.Group, err)
		}
	}
	return nil
}

func checkClientID(id string) error {
	if id == "" || len(id) > maxClientIDLength {
		return errs.Invalid.Errorf("a client's id must have 1 to %d bytes", maxClientIDLength)
	}
	return checkPrintable("a client's id", id)
}

// checkPrintable is for a name that mqadmin prints as it is.
func checkPrintable(what, name string) error {
	if escape.Line(name) != name {
		return errs.Invalid.Errorf("%s has control characters", what)
	}
	return nil
}
