package remoting

import (
	"cmp"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func consumerList(s *session, r request) error {
	args := r.args()
	group := args.Text("consumerGroup")
	ids, err := s.broker.Groups.ClientIDs(r.user, group)
	if err := cmp.Or(args.Err, err); err != nil {
		return err
	}
	if len(ids) == 0 {
		return wire.Errorf(wire.SystemError, "group %s has no members", group)
	}
	return respondJSON(s, r, map[string][]string{"consumerIdList": ids})
}

type connection struct {
	ClientID string `json:"clientId"`
	Address  string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`

	Details *wire.MemberDetails `json:"uringmqDetails,omitempty"`
}

func connections(members []broker.Member) (list []connection) {
	for _, m := range members {
		list = append(list, connection{ClientID: m.ID, Address: m.Conn.Client().Address().String(), Language: m.Language, Version: m.Version})
	}
	return list
}

// A shownSubscription has the tags by which tools tell whether a message was filtered out.
type shownSubscription struct {
	groups.Subscription
	Tags  []string `json:"tagsSet,omitempty"`
	Codes []int32  `json:"codeSet,omitempty"`
}

func consumerConnections(s *session, r request) error {
	args := r.args()
	group, err := s.broker.Groups.Describe(r.user, args.Text("consumerGroup"))
	if err := cmp.Or(args.Err, err); err != nil {
		return err
	}
	if group.Members == nil {
		return wire.Errorf(wire.ConsumerOffline, "the consumer group %s is not online", group.Group)
	}
	table := map[string]shownSubscription{}
	for _, subscription := range group.Subscriptions {
		// SQL92, and an expression that pulls reject, have no tags.
		tags, _ := subscription.Tags()
		codes, _ := subscription.TagCodes()
		table[subscription.Topic] = shownSubscription{subscription, tags, codes}
	}
	list := connections(group.Members)
	var conflicts []string
	if wantsDetails(r) {
		conflicts = group.Conflicts
		for i, m := range group.Members {
			list[i].Details = memberDetails(m, s.broker.Groups.SubscriptionsOf(&group, m))
		}
	}
	return respondJSON(s, r, struct {
		groups.Mode
		Connections   []connection                 `json:"connectionSet"`
		Subscriptions map[string]shownSubscription `json:"subscriptionTable"`
		Conflicts     []string                     `json:"uringmqConflicts,omitempty"`
	}{group.Mode, list, table, conflicts})
}

func producerConnections(s *session, r request) error {
	args := r.args()
	group := args.Text("producerGroup")
	members, err := s.broker.Groups.Producers(r.user, group)
	if err := cmp.Or(args.Err, err); err != nil {
		return err
	}
	if members == nil {
		return wire.Errorf(wire.SystemError, "the producer group %q is not online", group)
	}
	return respondJSON(s, r, map[string][]connection{"connectionSet": connections(members)})
}

func allProducers(s *session, r request) error {
	type producer struct {
		ClientID string `json:"clientId"`
		Address  string `json:"remoteIP"`
		Language string `json:"language"`
		Version  int32  `json:"version"`
		Seen     int64  `json:"lastUpdateTimestamp"`
	}
	online, err := s.broker.Groups.AllProducers(r.user)
	if err != nil {
		return err
	}
	byGroup := map[string][]producer{}
	for _, g := range online {
		for _, m := range g.Members {
			byGroup[g.Group] = append(byGroup[g.Group], producer{m.ID, m.Conn.Client().Address().String(), m.Language, m.Version, m.Seen.UnixMilli()})
		}
	}
	return respondJSON(s, r, map[string]map[string][]producer{"data": byGroup})
}
