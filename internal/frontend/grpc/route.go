package grpc

import (
	"cmp"
	"context"
	"hash/crc32"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// routeTimeout leaves a client's 3 s room for the response.
const routeTimeout = 2500 * time.Millisecond

// maxEchoedLength bounds a client's namespace and its host name, which a route repeats for every queue.
const maxEchoedLength = 255

// A Cluster is the brokers that clients can be sent to.
type Cluster interface {
	// Masters returns those that have a topic, as the name servers know them. There are none for an unknown topic.
	Masters(ctx context.Context, topic string) ([]Master, error)
	// Addresses returns those of this broker, as a Master has them.
	Addresses() []string
	// IsOnlyAddress reports whether any address that leads a client here is right for all its calls.
	IsOnlyAddress() bool
	// Recall has the master that a handle names take its message back. It checks no rights.
	Recall(ctx context.Context, topic string, handle broker.RecallHandle) error
}

// A Master is one broker's part of a route.
type Master struct {
	Broker                        string
	ReadQueues, WriteQueues, Perm int
	// Addresses are the gRPC ports of its nodes, as host:port, the leader's first. There are none if it has no such port.
	Addresses []string
}

// A route is where a client finds a topic.
type route struct {
	topic *api.Resource
	types []api.MessageType
	parts []routePart
}

type routePart struct {
	Master
	broker *api.Broker
}

func queryRoute(r *call) error {
	var request api.QueryRouteRequest
	if err := r.read(&request); err != nil {
		return err
	}
	found, err := r.findRoute(request.GetTopic(), request.GetEndpoints())
	if err != nil {
		return err
	}
	memory, err := r.conn.Memory.ReserveDecoding(found.memory())
	if err != nil {
		return err
	}
	defer memory.Release()
	response := &api.QueryRouteResponse{Status: statusOK}
	for _, part := range found.parts {
		for id := range max(part.ReadQueues, part.WriteQueues) {
			response.MessageQueues = append(response.MessageQueues, found.queue(part, id))
		}
	}
	return r.respond(response)
}

// queryAssignment gives a push consumer every master, since the members of a group share all queues. The consumer
// keeps one receive open for each entry. An ordered group's receive takes from one queue, so it gets an entry for each.
func queryAssignment(r *call) error {
	var request api.QueryAssignmentRequest
	if err := r.read(&request); err != nil {
		return err
	}
	at, err := groupTopic(request.GetGroup(), request.GetTopic())
	if err != nil {
		return err
	}
	if err := r.broker.Groups.Authorize(r.user, at.Group, at.Topic); err != nil {
		return err
	}
	config, _ := r.broker.Groups.Config(r.user, at.Group) // Another master may have the group, and each receive says if its own lacks it.
	found, err := r.findRoute(request.GetTopic(), request.GetEndpoints())
	if err != nil {
		return err
	}
	memory, err := r.conn.Memory.ReserveDecoding(found.memory())
	if err != nil {
		return err
	}
	defer memory.Release()
	response := &api.QueryAssignmentResponse{Status: statusOK}
	for _, part := range found.parts {
		first, end := -1, 0
		if config != nil && config.Orderly {
			first, end = 0, min(part.ReadQueues, maxOrderedAssignments)
		}
		for id := first; id < end && part.Perm&topics.PermRead != 0 && part.ReadQueues > 0; id++ {
			response.Assignments = append(response.Assignments, &api.Assignment{MessageQueue: found.queue(part, id)})
		}
	}
	if len(response.Assignments) == 0 {
		return api.Code_FORBIDDEN.Errorf("topic %s is not readable", at.Topic)
	}
	return r.respond(response)
}

// maxOrderedAssignments bounds the receives that one consumer keeps open at a broker. Each serves any queue.
const maxOrderedAssignments = 32

func (r *call) findRoute(topic *api.Resource, accessPoint *api.Endpoints) (*route, error) {
	name, err := topicName(topic)
	if err != nil {
		return nil, err
	}
	own, err := r.broker.Topics.Config(r.user, name)
	if err != nil && errs.KindOf(err) != errs.TopicNotFound {
		return nil, err
	}
	isHere := err == nil && r.settings.ID == 0
	ctx, cancel := context.WithTimeout(r.rpc, routeTimeout)
	defer cancel()
	masters, err := r.masters(ctx, name)
	if err != nil {
		return nil, err
	}
	// A name server may not have heard yet of a topic that has just been made.
	if isHere && !slices.ContainsFunc(masters, func(m Master) bool { return m.Broker == r.settings.Name }) {
		masters = append(masters, Master{r.settings.Name, own.ReadQueues, own.WriteQueues, r.broker.Topics.RoutePerm(name, own), r.Cluster.Addresses()})
	}
	if len(masters) == 0 {
		if masters, err = r.mastersForNew(ctx, name); err != nil {
			return nil, err
		}
	}
	// Clients pick the queue of a message group by its place in the route.
	slices.SortFunc(masters, func(a, b Master) int { return cmp.Compare(a.Broker, b.Broker) })
	found := &route{topic: topic, types: acceptedTypes(own)}
	given := accessPoint.GetAddresses()
	mayEcho := len(given) == 1 && len(given[0].GetHost()) <= maxEchoedLength && r.Cluster.IsOnlyAddress()
	for _, m := range masters {
		m.ReadQueues, m.WriteQueues = min(m.ReadQueues, store.MaxTopicQueues), min(m.WriteQueues, store.MaxTopicQueues)
		endpoints := accessPoint
		if m.Broker != r.settings.Name || !mayEcho {
			endpoints = r.endpointsOf(ctx, m.Addresses)
		}
		if endpoints != nil {
			found.parts = append(found.parts, routePart{m, &api.Broker{Name: validText(m.Broker), Endpoints: endpoints}})
		}
	}
	if len(found.parts) == 0 {
		return nil, api.Code_FORBIDDEN.Errorf("no broker that has topic %s has a gRPC port that is known here: see --grpc-listen on %s", name, masters[0].Broker)
	}
	return found, nil
}

func (r *call) masters(ctx context.Context, topic string) ([]Master, error) {
	masters, err := r.Cluster.Masters(ctx, topic)
	if err != nil { // With an error, a client keeps the route that it has.
		return nil, api.Code_INTERNAL_SERVER_ERROR.Errorf("cannot find the route of topic %s: %v", topic, err)
	}
	return masters, nil
}

// mastersForNew returns the one master that is to make a topic at its first send. A route makes nothing itself, or idle
// clients would bring a deleted topic back. Every node picks the same master, so the route stays as it is once the topic exists.
func (r *call) mastersForNew(ctx context.Context, topic string) ([]Master, error) {
	willing, err := r.masters(ctx, topics.Template)
	if err != nil {
		return nil, err
	}
	willing = slices.DeleteFunc(willing, func(m Master) bool {
		return m.Perm&topics.PermWrite == 0 || len(m.Addresses) == 0 && m.Broker != r.settings.Name
	})
	if len(willing) == 0 {
		return nil, errs.TopicNotFound.Errorf("topic %s does not exist, and no broker makes topics by itself: use uringmq topic create", topic)
	}
	slices.SortFunc(willing, func(a, b Master) int { return cmp.Compare(a.Broker, b.Broker) })
	picked := crc32.ChecksumIEEE([]byte(topic)) % uint32(len(willing))
	return willing[picked : picked+1], nil
}

// memory is about what the route's entries take.
func (found *route) memory() (bytes int) {
	const entryCost = 160
	for _, part := range found.parts {
		bytes += entryCost * max(part.ReadQueues, part.WriteQueues, 1)
	}
	return bytes
}

// queue returns the entry of one queue. A negative id stands for all.
func (found *route) queue(part routePart, id int) *api.MessageQueue {
	mayRead, mayWrite := part.Perm&topics.PermRead != 0 && id < part.ReadQueues, part.Perm&topics.PermWrite != 0 && id < part.WriteQueues
	permission := api.Permission_NONE
	switch {
	case mayRead && mayWrite:
		permission = api.Permission_READ_WRITE
	case mayRead:
		permission = api.Permission_READ
	case mayWrite:
		permission = api.Permission_WRITE
	}
	return &api.MessageQueue{Topic: found.topic, Id: int32(id), Permission: permission, Broker: part.broker, AcceptMessageTypes: found.types}
}
