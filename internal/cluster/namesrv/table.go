package namesrv

import (
	"cmp"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A table is the brokers by name, with their topics.
type table struct {
	logger  *slog.Logger
	memory  *quota.Quota
	mu      sync.RWMutex
	brokers map[string]*broker
	// firstRegisteredAt is when the table began to fill.
	firstRegisteredAt time.Time
}

// A broker is the nodes that share a name. It has at least one.
type broker struct {
	cluster, name string
	nodes         map[int64]*node
	topics        map[string]share
	// generation counts the master's listings of all its topics.
	generation uint32
	topicsCost int64
	// readOnly takes the write permission out of all its routes.
	readOnly bool
}

// data describes the broker to a client that reached this process at local.
func (b *broker) data(local netip.Addr) wire.BrokerData {
	data := wire.BrokerData{Cluster: b.cluster, Name: b.name, Addresses: map[int64]string{}}
	for id, n := range b.nodes {
		data.Addresses[id] = reachable(n.Address, local)
	}
	return data
}

// reachable gives a broker in this process that listens on every address the one that the client has used.
func reachable(address string, local netip.Addr) string {
	if at, err := netip.ParseAddrPort(address); err == nil && at.Addr().IsUnspecified() {
		return netip.AddrPortFrom(local, at.Port()).String()
	}
	return address
}

// each visits the brokers that are wanted, in the order of their names.
func (t *table) each(wanted func(*broker) bool, visit func(*broker)) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var list []*broker
	for _, b := range t.brokers {
		if wanted(b) {
			list = append(list, b)
		}
	}
	slices.SortFunc(list, func(a, b *broker) int { return cmp.Compare(a.name, b.name) })
	for _, b := range list {
		visit(b)
	}
}

// inCluster selects a cluster's brokers or, given "", all.
func inCluster(cluster string) func(*broker) bool {
	return func(b *broker) bool { return cluster == "" || b.cluster == cluster }
}

func (t *table) route(topic string, local netip.Addr) (route wire.Route) {
	t.each(func(b *broker) bool { return b.has(topic) }, func(b *broker) {
		c := b.topics[topic]
		if b.readOnly || b.nodes[wire.MasterID] == nil {
			c.perm &^= topics.PermWrite
		}
		route.Brokers = append(route.Brokers, b.data(local))
		route.Queues = append(route.Queues, wire.QueueData{
			Broker: b.name, ReadQueues: c.readQueues, WriteQueues: c.writeQueues, Perm: c.perm, SysFlag: c.sysFlag,
		})
	})
	return route
}

// deleteRoute takes a topic from a cluster's brokers or, given "", from all.
func (t *table) deleteRoute(cluster, topic string) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range t.brokers {
		switch master := b.nodes[wire.MasterID]; {
		case !b.has(topic) || cluster != "" && b.cluster != cluster:
		case master != nil && master.source.inProcess: // it drops a route with its topic, and only then
			err = wire.Errorf(wire.SystemError, "broker %s still has topic %s: delete it there", b.name, topic)
		default:
			t.dropShare(b, topic)
			b.requireFullList()
		}
	}
	return err
}

type clusterInfo struct {
	Brokers  map[string]wire.BrokerData `json:"brokerAddrTable"`
	Clusters map[string][]string        `json:"clusterAddrTable"`
}

func (t *table) clusterInfo(local netip.Addr) clusterInfo {
	info := clusterInfo{map[string]wire.BrokerData{}, map[string][]string{}}
	t.each(inCluster(""), func(b *broker) {
		info.Brokers[b.name], info.Clusters[b.cluster] = b.data(local), append(info.Clusters[b.cluster], b.name)
	})
	return info
}

// nodesOf lists a broker's nodes, of which an unknown one has none.
func (t *table) nodesOf(cluster, name string, local netip.Addr) wire.BrokerData {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if b := t.brokers[name]; b != nil {
		return b.data(local)
	}
	return (&broker{cluster: cluster, name: name}).data(local)
}

func (t *table) topicList(cluster string) wire.TopicList {
	names := []string{}
	t.each(inCluster(cluster), func(b *broker) { names = slices.AppendSeq(names, maps.Keys(b.topics)) })
	slices.Sort(names)
	return wire.TopicList{Topics: slices.Compact(names)}
}

// systemTopics lists the names of clusters and brokers, and a broker to ask for the rest.
func (t *table) systemTopics(local netip.Addr) wire.TopicList {
	list := wire.TopicList{Topics: []string{}}
	t.each(inCluster(""), func(b *broker) {
		list.Topics = append(list.Topics, b.cluster, b.name)
		if master := b.nodes[wire.MasterID]; master != nil {
			list.Broker = reachable(master.Address, local)
		}
	})
	return list
}

// setReadOnly returns the number of the broker's topics.
func (t *table) setReadOnly(name string, readOnly bool) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.brokers[name]
	if b == nil {
		return 0
	}
	b.readOnly = readOnly
	return len(b.topics)
}
