package broker

import (
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

type connection struct {
	ClientID string `json:"clientId"`
	Address  string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
}

func connections(clients []groups.Member[*session]) (list []connection) {
	for _, c := range clients {
		list = append(list, connection{c.ID, c.Conn.conn.Remote.String(), c.Language, c.Version})
	}
	return list
}

// shownSubscription has the tags by which tools tell whether a message was filtered out.
type shownSubscription struct {
	groups.Subscription
	Tags  []string `json:"tagsSet,omitempty"`
	Codes []int32  `json:"codeSet,omitempty"`
}

func (s *session) consumerConnections(request *wire.Command) error {
	args := wire.Args{Command: request}
	group := groupOf(&args)
	if args.Err != nil {
		return args.Err
	}
	clients, part := s.consumers.Members(group), s.consumers.Describe(group)
	if clients == nil {
		return wire.Errorf(wire.ConsumerOffline, "the consumer group %s is not online", group)
	}
	table := map[string]shownSubscription{}
	for _, subscription := range part.Subscriptions {
		// SQL92, and an expression that pulls refuse, have no tags.
		tags, _ := subscription.Tags()
		codes, _ := subscription.TagCodes()
		table[subscription.Topic] = shownSubscription{subscription, tags, codes}
	}
	return replyJSON(s, request, struct {
		groups.Mode
		Connections   []connection                 `json:"connectionSet"`
		Subscriptions map[string]shownSubscription `json:"subscriptionTable"`
	}{part.Mode, connections(clients), table})
}

func (s *session) producerConnections(request *wire.Command) error {
	args := wire.Args{Command: request}
	group := args.Text("producerGroup")
	if args.Err != nil {
		return args.Err
	}
	clients := s.producers.Members(group)
	if clients == nil {
		return wire.Errorf(wire.SystemError, "the producer group %q is not online", group)
	}
	return replyJSON(s, request, map[string][]connection{"connectionSet": connections(clients)})
}

func (s *session) allProducers(request *wire.Command) error {
	type producer struct {
		ClientID string `json:"clientId"`
		Address  string `json:"remoteIP"`
		Language string `json:"language"`
		Version  int32  `json:"version"`
		Seen     int64  `json:"lastUpdateTimestamp"`
	}
	byGroup := map[string][]producer{}
	for _, group := range s.producers.Names("") {
		for _, c := range s.producers.Members(group) {
			byGroup[group] = append(byGroup[group], producer{c.ID, c.Conn.conn.Remote.String(), c.Language, c.Version, c.Seen.UnixMilli()})
		}
	}
	return replyJSON(s, request, map[string]map[string][]producer{"data": byGroup})
}
