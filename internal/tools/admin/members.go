package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A Member is a client in a consumer group.
type Member struct {
	ID string `json:"client_id"`
	// Address is that of its connection to the first of its Brokers.
	Address string `json:"address"`
	// Protocol is empty on Apache's brokers, which also give each member the subscriptions of its whole group.
	Protocol      string         `json:"protocol,omitempty"`
	Language      string         `json:"language"`
	Version       string         `json:"version"`
	Brokers       []string       `json:"brokers"`
	Subscriptions []Subscription `json:"subscriptions"`
}

// A Subscription is a member's filter on a topic.
type Subscription struct {
	Topic string `json:"topic"`
	// Type is TAG or SQL92.
	Type       string `json:"type"`
	Expression string `json:"expression"`
}

// An onlineGroup is a group as its members' heartbeats show it.
type onlineGroup struct {
	members     []Member // by id
	isBroadcast bool
	// conflicts lists the topics to which the members subscribe differently.
	conflicts []string
}

func (g *onlineGroup) topics() []string {
	names := map[string]bool{}
	for _, m := range g.members {
		for _, s := range m.Subscriptions {
			names[s.Topic] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// A connectionList is the response to GetConsumerConnections.
type connectionList struct {
	groups.Mode
	Connections []struct {
		ID       string              `json:"clientId"`
		Address  string              `json:"clientAddr"`
		Language string              `json:"language"`
		Version  int                 `json:"version"`
		Details  *wire.MemberDetails `json:"uringmqDetails"`
	} `json:"connectionSet"`
	Subscriptions map[string]wire.Filter `json:"subscriptionTable"`
	Conflicts     []string               `json:"uringmqConflicts"`
}

func (l *connectionList) members() (members []Member) {
	shared := slices.SortedFunc(maps.Values(l.Subscriptions), func(a, b wire.Filter) int { return cmp.Compare(a.Topic, b.Topic) })
	for _, c := range l.Connections {
		d := cmp.Or(c.Details, &wire.MemberDetails{Version: strconv.Itoa(c.Version), Subscriptions: shared})
		m := Member{ID: c.ID, Address: c.Address, Protocol: d.Protocol, Language: c.Language, Version: d.Version, Subscriptions: []Subscription{}}
		for _, f := range d.Subscriptions {
			m.Subscriptions = append(m.Subscriptions, Subscription{f.Topic, cmp.Or(f.Type, "TAG"), cmp.Or(f.Expression, "*")})
		}
		members = append(members, m)
	}
	return members
}

func findMembers(ctx context.Context, brokers []*broker, group string) (online onlineGroup, err error) {
	byID := map[string]Member{}
	for _, b := range brokers {
		list, err := decode[connectionList](b.do(ctx, withDetails(request(wire.GetConsumerConnections, client.Fields{"consumerGroup": group}))))
		if err != nil && !client.HasCode(err, wire.ConsumerOffline) && !isLeftOut(err) {
			return online, err
		}
		online.isBroadcast, online.conflicts = online.isBroadcast || list.IsBroadcast(), append(online.conflicts, list.Conflicts...)
		for _, m := range list.members() {
			if known, ok := byID[m.ID]; ok {
				m = known
			}
			m.Brokers = slices.Compact(append(m.Brokers, b.name))
			byID[m.ID] = m
		}
	}
	online.members = slices.SortedFunc(maps.Values(byID), func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	online.conflicts = slices.Compact(slices.Sorted(slices.Values(online.conflicts)))
	return online, nil
}
