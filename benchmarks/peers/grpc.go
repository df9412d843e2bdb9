package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/benchmarks/loads"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// The kinds of load that use RocketMQ's gRPC API.
const (
	grpcSend loads.Kind = "grpc-send"
	// grpcReceive receives a warm backlog in batches of 32, and acknowledges each message in a call of its own.
	grpcReceive loads.Kind = "grpc-receive"
)

var grpcLoads = []load{
	grpcLoad("grpc-send", grpcSend, "sync"), grpcLoad("grpc-receive", grpcReceive, "sync"),
	grpcLoad("grpc-send-async", grpcSend, "async"), grpcLoad("grpc-receive-async", grpcReceive, "async"),
}

func grpcLoad(name string, kind loads.Kind, flush string) load {
	return load{Name: name, Kind: kind, Flush: flush, Size: 1024, Connections: 8, InFlight: 512, Batch: 1, Topics: 1, Queues: loads.UsualQueues}
}

func isGRPC(l load) bool { return l.Kind == grpcSend || l.Kind == grpcReceive }

// A grpcServer is a broker with a gRPC port, in a network of its own. Each kind of load has a topic of its name.
type grpcServer struct {
	*deployment
	address string
	// inner is the same broker as a peer of Remoting.
	inner server
	// busyUntil is when it will have done the work that it has put off for the messages received so far.
	busyUntil time.Time
	// putsOffWork is true of Apache's broker, which matches acknowledgements to deliveries once their invisible time is over.
	putsOffWork bool
}

func startGRPCUringmq(ctx context.Context, s *deployment) (server, error) {
	return startIsolated(ctx, s, func(g *grpcServer) (broker string, err error) {
		u, err := startUringmq(ctx, s)
		g.inner, g.address = u, u.grpc
		return u.remoting, err
	})
}

func installProxy(ctx context.Context, in *installer) (string, error) {
	return in.jars(ctx, "org.apache.rocketmq", rocketmqVersion, "rocketmq-proxy", "rocketmq-namesrv")
}

// startProxy starts a name server, and a proxy that contains its broker. That local mode spares it a hop, and is its fastest.
func startProxy(ctx context.Context, s *deployment) (server, error) {
	return startIsolated(ctx, s, func(g *grpcServer) (broker string, err error) {
		names, err := startRocketmqNamesrv(ctx, s)
		if err != nil {
			return "", err
		}
		r, err := configureRocketmqBroker(ctx, names)
		if err != nil {
			return "", err
		}
		const port = 8081 // Nothing else has it in this network.
		g.inner, g.address, g.putsOffWork = r, loopback(port), true
		settings := fmt.Sprintf(`{"rocketMQClusterName":"DefaultCluster","namesrvAddr":%q,"localServeAddr":"127.0.0.1","grpcServerPort":%d}`, r.namesrv, port)
		if err := s.writeLines("proxy.json", settings); err != nil {
			return "", err
		}
		return r.address, r.launch(ctx, "proxy", rocketmqHeap, "startup successfully",
			"org.apache.rocketmq.proxy.ProxyStartup", "-pm", "local", "-n", r.namesrv, "-bc", "broker.properties", "-pc", "proxy.json")
	})
}

// startIsolated calls start, which returns the broker's Remoting address, in a new network. It then makes the topics.
func startIsolated(ctx context.Context, s *deployment, start func(*grpcServer) (string, error)) (_ server, err error) {
	if s.network, err = newNetwork(); err != nil {
		return nil, err
	}
	g := &grpcServer{deployment: s}
	return g, s.network.do(func() error {
		address, err := start(g)
		if err != nil {
			return err
		}
		conn, err := client.Dial(ctx, address)
		if err != nil {
			return err
		}
		defer conn.Close()
		return errors.Join(makeNormalTopic(ctx, conn, string(grpcSend)), makeNormalTopic(ctx, conn, string(grpcReceive)))
	})
}

func makeNormalTopic(ctx context.Context, conn *client.Conn, topic string) error {
	queues := strconv.Itoa(loads.UsualQueues)
	_, err := conn.Do(ctx, client.Request{Header: wire.Header{Code: wire.CreateTopic}, Fields: client.Fields{
		"topic": topic, "defaultTopic": wire.AutoCreateTopic, "readQueueNums": queues, "writeQueueNums": queues,
		"perm": "6", "topicFilterType": "SINGLE_TAG", "order": "false", "attributes": "+message.type=NORMAL",
	}})
	return err
}

func (g *grpcServer) reclaim(ctx context.Context) error {
	return g.network.do(func() error { return g.inner.reclaim(ctx) })
}

func (g *grpcServer) run(ctx context.Context, t trial) (sample, error) {
	// What is left over from receives must not be charged to sends.
	if t.isTimed && t.Kind == grpcSend && time.Now().Before(g.busyUntil) {
		if err := errors.Join(sleep(ctx, time.Until(g.busyUntil)), g.awaitQuiet(ctx)); err != nil {
			return sample{}, err
		}
	}
	ctx, cancel := withRunTimeout(ctx, 4*t.duration)
	defer cancel()
	clients, err := connectGRPC(ctx, g, t)
	defer clients.close()
	if err != nil {
		return sample{}, err
	}
	if t.Kind == grpcSend {
		if _, err := clients.send(ctx, t.warmup); err != nil {
			return sample{}, err
		}
		return metered(g.broker(), func() (sample, error) { return clients.send(ctx, t.duration) })
	}
	var result sample
	for _, duration := range []time.Duration{t.warmup, t.duration} {
		if result, err = clients.sendAndReceive(ctx, g.broker(), duration); err != nil {
			return sample{}, err
		}
	}
	if g.putsOffWork {
		g.busyUntil = time.Now().Add(invisibleTime + 5*time.Second)
	}
	return result, nil
}
