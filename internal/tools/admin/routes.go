package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// routeTimeout is well above the second for which a broker gathers its changes before it registers them.
	routeTimeout = 5 * time.Second
	routePoll    = 20 * time.Millisecond
)

var errStaleRoute = errors.New("the route has not changed")

// routeOf is empty for a topic that the name server does not know. Unlike Conn.Route, it has the brokers without a master.
func routeOf(ctx context.Context, names *client.Conn, topic string) (wire.Route, error) {
	route, err := decode[wire.Route](names.Do(ctx, request(wire.GetRoute, client.Fields{"topic": topic})))
	if client.HasCode(err, wire.NoTopic) {
		err = nil
	}
	return route, err
}

func awaitRoute(ctx context.Context, names *client.Conn, topic string, isCurrent func(wire.Route) bool) error {
	for deadline := time.Now().Add(routeTimeout); time.Now().Before(deadline); {
		route, err := routeOf(ctx, names, topic)
		if err != nil || isCurrent(route) {
			return err
		}
		if err := wait.Sleep(ctx, routePoll); err != nil {
			return err
		}
	}
	return errStaleRoute
}

// awaitQueues returns once the next command or client will find the queues that the brokers now have.
func (c *Cluster) awaitQueues(ctx context.Context, topic string, byBroker map[string]topicConfig) {
	err := awaitRoute(ctx, c.names, topic, func(route wire.Route) bool {
		current := 0
		for _, q := range route.Queues {
			if config, ok := byBroker[q.Broker]; ok && q.ReadQueues == config.ReadQueues && q.WriteQueues == config.WriteQueues {
				current++
			}
		}
		return current == len(byBroker)
	})
	if err != nil {
		c.warn(fmt.Sprintf("the name server does not show the change yet, so clients will not either: %v", err))
	}
}

func routesToAny(route wire.Route, brokers []*broker) bool {
	names := namesOf(brokers)
	return slices.ContainsFunc(route.Queues, func(q wire.QueueData) bool { return slices.Contains(names, q.Broker) })
}

// namesrvAddresses lists every name server. They share nothing, so each must be told.
func (c *Cluster) namesrvAddresses() []string {
	addresses, _ := client.ParseNamesrvs(c.namesrvs) // Open has read the list.
	return addresses
}

func (c *Cluster) withNamesrv(ctx context.Context, address string, use func(*client.Conn) error) error {
	names, err := client.DialAs(ctx, c.id, address)
	if err == nil {
		defer names.Close()
		err = use(names)
	}
	if err != nil {
		return fmt.Errorf("the name server at %s: %w", address, err)
	}
	return nil
}

// isRouted reports whether a name server that responds sends a topic's clients to any of the brokers.
func (c *Cluster) isRouted(ctx context.Context, topic string, brokers []*broker) (routed bool) {
	for _, address := range c.namesrvAddresses() {
		_ = c.withNamesrv(ctx, address, func(names *client.Conn) error {
			route, err := routeOf(ctx, names, topic)
			routed = routed || routesToAny(route, brokers)
			return err
		})
	}
	return routed
}

// dropRoute makes sure that a name server no longer routes a topic to the brokers that have deleted it.
// uringmq's hear that from the brokers. Apache's must be told, and can drop a route only for a whole cluster.
func dropRoute(ctx context.Context, names *client.Conn, topic string, from []*broker) error {
	route, err := routeOf(ctx, names, topic)
	if err != nil || !routesToAny(route, from) {
		return err
	}
	deleted, keeps := namesOf(from), map[string]bool{}
	for _, b := range route.Brokers {
		keeps[b.Cluster] = keeps[b.Cluster] || !slices.Contains(deleted, b.Name)
	}
	for cluster, isKept := range keeps {
		if isKept {
			continue
		}
		if _, err := names.Do(ctx, request(wire.DeleteRoute, client.Fields{"topic": topic, "clusterName": cluster})); err != nil {
			return err
		}
	}
	err = awaitRoute(ctx, names, topic, func(route wire.Route) bool { return !routesToAny(route, from) })
	if errors.Is(err, errStaleRoute) {
		return fmt.Errorf("it still routes topic %s to a broker that has deleted it, as Apache's does until that broker restarts", topic)
	}
	return err
}
