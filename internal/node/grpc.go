package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/cluster/namesrv/registrar"
	"github.com/uringmq/uringmq/internal/frontend/grpc"
	grpcserver "github.com/uringmq/uringmq/internal/frontend/grpc/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// maxBallast makes collections so rare that more would gain little.
const maxBallast = 96 << 20

// GRPC configures the port for RocketMQ's gRPC clients.
type GRPC struct {
	// GRPCListen is "" if there is no such port. GRPCOptional lets the node go on without it if the address is in use.
	GRPCListen   string
	GRPCOptional bool
	// GRPCAdvertise is the host, or host:port, at which clients reach it, if not the broker's host and the port of GRPCListen.
	GRPCAdvertise string
}

func (g *GRPC) checkGRPC() error {
	if g.GRPCAdvertise == "" {
		return nil
	}
	if g.GRPCListen == "" {
		return errors.New("--grpc-advertise needs a gRPC port, which --grpc-listen has turned off")
	}
	host, port := splitAdvertised(g.GRPCAdvertise, 1)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" || strings.ContainsAny(host, ",; ") || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("--grpc-advertise is %q: give a host that clients can connect to, or host:port with a port from 1 to 65535", g.GRPCAdvertise)
	}
	return nil
}

func (n *node) listenForGRPC(ctx context.Context) (err error) {
	if n.GRPCListen == "" {
		return nil
	}
	n.grpcListener, err = listen(ctx, "gRPC port", n.GRPCListen)
	if n.GRPCOptional && errors.Is(err, syscall.EADDRINUSE) {
		n.Logger.Warn("going on without gRPC: give --grpc-listen a free port, or off", "error", err)
		return nil
	}
	return err
}

// openGRPC starts the port, which outlives each broker. It must come after openRoutes.
func (n *node) openGRPC() (closePort func()) {
	if n.grpcListener == nil {
		return func() {}
	}
	n.grpcAddress = n.advertiseGRPC()
	options := grpcserver.Options{
		Logger: n.Logger, Budget: n.server.Budget, MaxConnections: n.maxGRPCConnections, Secure: n.guard.grpcHandshake, Refused: n.server.Refused,
		IdleTimeout: n.IdleTimeout, StuckTimeout: n.StuckTimeout, HandshakeTimeout: n.HandshakeTimeout, StopTimeout: n.StopTimeout,
	}
	if n.OwnsProcess {
		options.Ballast = min(n.Memory/32, maxBallast)
	}
	if len(n.Etcd) > 0 {
		options.Replicas = &n.set
	}
	n.grpcPort = grpcserver.Open(n.grpcListener, options)
	return n.grpcPort.Close
}

// advertiseGRPC returns the port's address in routes. Its host is unspecified only if the broker's is.
func (n *node) advertiseGRPC() string {
	listening := addressOf(n.grpcListener)
	switch {
	case n.GRPCAdvertise != "":
		return net.JoinHostPort(splitAdvertised(n.GRPCAdvertise, listening.Port()))
	case listening.Addr().IsLoopback():
		return listening.String()
	case n.Advertise != "":
		host, _ := splitAdvertised(n.Advertise, 0)
		return net.JoinHostPort(host, strconv.Itoa(int(listening.Port())))
	}
	return reachable(listening, n.storeHost.String())
}

// publicGRPCAddress is the one that other nodes may put in their routes, or "". On their hosts, a loopback address would lead elsewhere.
func (n *node) publicGRPCAddress() string {
	at, err := netip.ParseAddrPort(n.grpcAddress)
	switch {
	case err != nil:
	case at.Addr().IsLoopback() && !n.storeHost.Addr().IsLoopback():
		return ""
	case at.Addr().IsUnspecified() && n.replicaAddress != "":
		return reachable(at, n.replicaAddress)
	}
	return n.grpcAddress
}

// grpcAddresses returns own with those of the followers that would relay a client's connection.
func (n *node) grpcAddresses(own string) []string {
	if own == "" {
		return nil
	}
	var followers []string
	if l := n.leader.Load(); l != nil && len(n.Etcd) > 0 {
		followers = l.GRPCAddresses()
		slices.Sort(followers) // Clients open a new channel whenever the list differs.
	}
	return append([]string{own}, followers...)
}

// runtimeInfo is what other nodes learn of this one from its broker.
func (n *node) runtimeInfo() map[string]string {
	info := n.routes.RuntimeInfo()
	if addresses := n.grpcAddresses(n.publicGRPCAddress()); len(addresses) > 0 {
		info[registrar.KeyGRPC] = strings.Join(addresses, ",")
	}
	return info
}

// serveGRPC returns at once if the node has no such port.
func (n *node) serveGRPC(ctx context.Context, b *broker.Broker) {
	if n.grpcPort != nil {
		grpc.Serve(ctx, b, grpc.Config{StoreHost: n.storeHost, Cluster: grpcCluster{n}, MaxClients: n.maxGRPCConnections, Requests: n.grpcRequests}, n.grpcPort)
	}
}

// A grpcCluster implements grpc.Cluster.
type grpcCluster struct{ node *node }

func (c grpcCluster) Addresses() []string { return c.node.grpcAddresses(c.node.grpcAddress) }

// IsOnlyAddress lets a lone broker work behind any mapping of ports, with no flag.
func (c grpcCluster) IsOnlyAddress() bool {
	n := c.node
	return n.GRPCAdvertise == "" && len(n.Namesrvs) == 0 && !n.isReplicated() && n.names.Brokers() <= 1
}

func (c grpcCluster) Masters(ctx context.Context, topic string) ([]grpc.Master, error) {
	n := c.node
	route, err := n.directory.Route(ctx, topic)
	if err != nil {
		return nil, err
	}
	masters := make([]grpc.Master, len(route.Queues))
	var asking sync.WaitGroup
	for i, queues := range route.Queues {
		masters[i] = grpc.Master{Broker: queues.Broker, ReadQueues: queues.ReadQueues, WriteQueues: queues.WriteQueues, Perm: queues.Perm}
		at := slices.IndexFunc(route.Brokers, func(b wire.BrokerData) bool { return b.Name == queues.Broker })
		if queues.Broker == n.BrokerName && n.Role != Slave {
			masters[i].Addresses = c.Addresses()
		} else if at >= 0 && route.Brokers[at].Addresses[wire.MasterID] != "" {
			asking.Go(func() { masters[i].Addresses = n.directory.GRPCAddresses(route.Brokers[at].Addresses[wire.MasterID]) })
		}
	}
	asking.Wait()
	return masters, nil
}

func (c grpcCluster) Recall(ctx context.Context, topic string, handle broker.RecallHandle) error {
	route, err := c.node.directory.Route(ctx, topic)
	if err != nil {
		return errs.Unreachable.Wrap(err)
	}
	at := slices.IndexFunc(route.Brokers, func(b wire.BrokerData) bool { return b.Name == handle.Broker })
	if at < 0 || route.Brokers[at].Addresses[wire.MasterID] == "" {
		return errs.Invalid.Errorf("the recall handle is for broker %.255q, which is no master in the route of topic %s", handle.Broker, topic)
	}
	request := client.Request{Header: wire.Header{Code: wire.RecallMessage}, Fields: client.Fields{"topic": topic, "recallHandle": handle.String()}}
	switch err = c.node.directory.PassOn(route.Brokers[at].Addresses[wire.MasterID], request, c.node.StoreTimeout); {
	case err == nil:
		return nil
	case client.HasCode(err, wire.IllegalOperation):
		return errs.MessageNotFound.Errorf("broker %s refuses the recall: %v", handle.Broker, err)
	}
	return errs.Unreachable.Errorf("cannot pass the recall on to broker %s: %v", handle.Broker, err)
}
