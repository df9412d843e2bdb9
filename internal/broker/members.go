package broker

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const maxClientIDLength = 1024

func checkClientID(id string) error {
	if id == "" || len(id) > maxClientIDLength {
		return wire.Errorf(wire.BadParameter, "a client's id must have 1 to %d bytes", maxClientIDLength)
	}
	return checkShown("a client's id", id)
}

// checkShown is for a name that mqadmin prints as it is.
func checkShown(what, name string) error {
	if escape.Line(name) != name {
		return wire.Errorf(wire.BadParameter, "%s has control characters", what)
	}
	return nil
}

type heartbeat struct {
	ClientID  string               `json:"clientID"`
	Producers []groups.Declaration `json:"producerDataSet"`
	Consumers []groups.Declaration `json:"consumerDataSet"`
	// WithoutSubscriptions comes from a client that once met a broker that remembers them.
	WithoutSubscriptions bool `json:"withoutSub"`
}

func (beat *heartbeat) check() error {
	if err := checkClientID(beat.ClientID); err != nil && len(beat.Producers)+len(beat.Consumers) > 0 {
		return err
	}
	for _, p := range beat.Producers {
		// Its name is only ever shown, so RocketMQ takes any.
		if len(p.Group) > record.MaxNameLength {
			return wire.Errorf(wire.BadParameter, "a producer group's name has more than the limit of %d bytes", record.MaxNameLength)
		}
		if err := checkShown("a producer group's name", p.Group); err != nil {
			return err
		}
	}
	for _, c := range beat.Consumers {
		if err := checkGroup(c.Group); err != nil {
			return err
		}
		if err := record.CheckTopic(record.RetryPrefix + c.Group); err != nil {
			return wire.Errorf(wire.BadParameter, "group %s cannot have a retry topic: %v", c.Group, err)
		}
	}
	return nil
}

func (s *session) heartbeat(request *wire.Command) error {
	var beat heartbeat
	if err := json.Unmarshal(request.Body, &beat); err != nil {
		return wire.Errorf(wire.BadParameter, "the heartbeat's body is not valid: %v", err)
	}
	if err := beat.check(); err != nil {
		return err
	}
	client := groups.Member[*session]{Conn: s, ID: beat.ClientID, Language: request.Language(), Version: request.Version, Seen: time.Now()}
	// One group's refusal must not keep the client's other memberships from being renewed.
	var refusal error
	for _, p := range beat.Producers {
		_, err := s.producers.Join(client, groups.Declaration{Group: p.Group})
		refusal = cmp.Or(refusal, err)
	}
	s.senders.heartbeat(s, beat.ClientID, beat.Producers)
	if beat.WithoutSubscriptions && refusal != nil {
		return refusal
	}
	if beat.WithoutSubscriptions {
		w := wire.Begin(s.replies, request.Response(wire.Success), "")
		w.Text("IS_SUB_CHANGE", "true")
		s.replies = w.End(0)
		return nil
	}
	for _, c := range beat.Consumers {
		// As in RocketMQ, the heartbeat succeeds for the sake of the client's other groups.
		// This one hears why when it asks for its members, or pulls.
		if s.admitGroup(c.Group) != nil {
			continue
		}
		// Clients and tools expect the group and its retry topic. If the disk has no room
		// for them the group consumes all the same, and the next heartbeat tries again.
		if s.settings.Ensure(&s.patience, c.Group) == nil {
			_, _ = s.retryTopic(&s.patience, c.Group)
		}
		refusal = cmp.Or(refusal, s.join(client, c))
	}
	if refusal != nil {
		return refusal
	}
	return s.reply(request, nil)
}

func (s *session) join(client groups.Member[*session], part groups.Declaration) error {
	joined, err := s.consumers.Join(client, part)
	s.readers = readers{}
	// A parked pull would go on passing over the messages that its member now wants.
	if joined.Resubscribed {
		s.resubscriptions.Add(1)
		s.wakePulls()
	}
	for _, topic := range joined.Conflicts {
		s.logger.Warn("the members of a group subscribe differently, so some messages will reach none that wants them",
			"group", part.Group, "topic", topic, "client", client.ID)
	}
	return err
}

func (s *session) unregister(request *wire.Command) error {
	s.readers = readers{}
	s.consumers.Leave(s, string(request.Field("consumerGroup")))
	s.producers.Leave(s, string(request.Field("producerGroup")))
	s.senders.leave(s, string(request.Field("producerGroup")))
	return s.reply(request, nil)
}

func (s *session) consumerList(request *wire.Command) error {
	args := wire.Args{Command: request}
	group := groupOf(&args)
	if args.Err != nil {
		return args.Err
	}
	ids := s.consumers.ClientIDs(group)
	if len(ids) == 0 {
		if err := s.admitGroup(group); err != nil {
			return err
		}
		return wire.Errorf(wire.SystemError, "group %s has no members", group)
	}
	return replyJSON(s, request, map[string][]string{"consumerIdList": ids})
}

// checkClientConfig lets a consumer with a filter that cannot be served fail at its start.
func (s *session) checkClientConfig(request *wire.Command) error {
	var config struct {
		Subscription groups.Subscription `json:"subscriptionData"`
	}
	if err := decodeBody(request, &config); err != nil {
		return err
	}
	if _, err := s.filters.Compile(&config.Subscription); err != nil {
		return err
	}
	return s.reply(request, nil)
}

// notices are the groups whose change a client has yet to hear of. Several
// changes of one group make one notice, so a stuck client costs little.
type notices struct {
	mu      sync.Mutex
	groups  map[string]bool
	sending bool
}

// GroupChanged is never called once the session has left its groups.
func (s *session) GroupChanged(group string) {
	if !s.settings.Get(group).Notify {
		return
	}
	n := &s.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.groups == nil {
		n.groups = map[string]bool{}
	}
	if n.groups[group] = true; !n.sending {
		n.sending = true
		s.requests.Go(func() {
			for changed := n.take(); changed != nil; changed = n.take() {
				for _, group := range changed {
					s.conn.Tell(wire.NotifyConsumersChanged, nil, wire.TextField("consumerGroup", group))
				}
			}
		})
	}
}

func (n *notices) take() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	changed := slices.Sorted(maps.Keys(n.groups))
	n.groups, n.sending = nil, changed != nil
	return changed
}
