package e2e

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func TestOnlyTheDefaultGRPCPortMayBeTaken(t *testing.T) {
	t.Parallel()
	taken := newFixture(t, store.Options{}).at.GRPC.String()
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.GRPCListen = taken })
	if f.send("", "body"); f.at.GRPC.IsValid() || !f.log.has("going on without gRPC") {
		t.Errorf("the gRPC port is %v", f.at.GRPC)
	}
	config := node.OnFreePorts(t.TempDir(), store.Options{})
	config.GRPCListen, config.GRPCOptional = taken, false
	if err := node.Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), "the gRPC port cannot listen") {
		t.Errorf("an address that was asked for gives %v", err)
	}
}

func TestBothProtocolsShareTheConnections(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.MaxConnections = 2 })
	first, m := f.grpc(), grpcMessage("t", "body")
	first.send(m)
	if status := f.grpc().trySend(m); status.Err() == nil || !f.log.has("--max-connections") {
		t.Errorf("a third connection gets %v", status)
	}
	must(t, first.conn.Close())
	harness.Eventually(t, "there is room again", func() bool { return f.grpc().trySend(m).Err() == nil })
}

func TestLargeGRPCSendsTakeTurnsInTheLeastMemory(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLeastMemory, func(f *fixture) {
		f.config.MemoryTimeout, f.config.SlowTimeout, f.config.StoreTimeout = time.Minute, time.Minute, time.Minute
	})
	c, body := f.grpc(), noise(4<<20)
	var sending sync.WaitGroup
	for range 6 { // Their frames alternate on one connection, and together they are more than the pool.
		sending.Go(func() { c.expect(c.trySend(grpcMessage("t", body)), api.Code_OK, "") })
	}
	sending.Wait()
	for _, m := range c.receive(6, "t") {
		if string(m.Body) != body {
			t.Errorf("a body of %d bytes has changed", len(m.Body))
		}
	}
}

func TestABurstOfGRPCSendsQueuesInItsClient(t *testing.T) {
	t.Parallel()
	c := newFixture(t, store.Options{}, withLeastMemory, func(f *fixture) { f.config.StoreTimeout = time.Minute }).grpc()
	c.send(grpcMessage("t", "the client now knows the limit"))
	var sending sync.WaitGroup
	for range 1000 {
		sending.Go(func() { c.expect(c.trySend(grpcMessage("t", "body")), api.Code_OK, "") })
	}
	sending.Wait()
}

func TestLongPollsBeyondTheMemoryAreRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLeastMemory)
	c, statuses := f.grpc(), make(chan *api.Status, 100)
	for range cap(statuses) {
		go func() {
			status, _ := c.tryReceive(receiving("t", longPolling))
			statuses <- status
		}()
	}
	c.expect(<-statuses, api.Code_TOO_MANY_REQUESTS, "--memory")
	f.grpc().send(grpcMessage("u", "another connection is served"))
	must(t, f.stop()) // It does not wait for the polls to run out.
	for range cap(statuses) - 1 {
		if status := <-statuses; status.GetCode() == api.Code_MESSAGE_NOT_FOUND {
			t.Fatal("a poll has run out")
		}
	}
}

func TestALargeReceiveDoesNotWaitWithMemoryThatOthersNeed(t *testing.T) {
	t.Parallel()
	c := newFixture(t, store.Options{}, withLeastMemory).grpc()
	large := func(r *api.ReceiveMessageRequest) { r.Group.ResourceNamespace = strings.Repeat("n", 1000<<10) }
	c.cannotReceive(receiving("t", large, longPolling), api.Code_TOO_MANY_REQUESTS, "--memory")
	c.cannotReceive(receiving("t", large), api.Code_MESSAGE_NOT_FOUND, "")
}

func TestARouteDoesNotMultiplyItsRequest(t *testing.T) {
	t.Parallel()
	c, long := newFixture(t, store.Options{}).grpc(), strings.Repeat("x", 100<<10)
	request := &api.QueryRouteRequest{Topic: resource("t"), Endpoints: &api.Endpoints{Addresses: []*api.Address{{Host: long, Port: 1}}}}
	route, err := c.QueryRoute(c.ctx(), request)
	if must(t, statusOf(route, err).Err()); proto.Size(route) > len(long) {
		t.Errorf("the route has %d bytes", proto.Size(route))
	}
	request.Topic.ResourceNamespace = long
	c.expect(statusOf(c.QueryRoute(c.ctx(), request)), api.Code_ILLEGAL_TOPIC, "namespace")
}

// A cutConn drops what is written beyond a number of bytes.
type cutConn struct {
	net.Conn
	left int
}

func (c *cutConn) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b[:min(len(b), c.left)])
	c.left -= n
	return len(b), err
}

func TestStuckGRPCClientsGiveWayToOthers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLeastMemory, withShortTimeouts, func(f *fixture) { f.config.MemoryTimeout, f.config.StoreTimeout = time.Minute, time.Minute })
	large := grpcMessage("t", noise(3<<20))
	// The healthy clients may be taken for slow on a busy host, so they try again.
	sends := func() bool { return f.grpc().trySend(large).Err() == nil }

	stalled := f.grpc(grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return &cutConn{conn, 100 << 10}, err
	}))
	go stalled.trySend(large)
	harness.Eventually(t, "a send has had the stalled one closed", func() bool { return sends() && f.log.has("does not finish its requests") })

	deaf := f.grpc(grpc.WithStaticStreamWindowSize(64 << 10))
	stream, err := deaf.ReceiveMessage(deaf.ctx(), receiving("t"))
	must(t, err)
	must(t, statusOf(stream.Recv()).Err())
	groups := 0
	harness.Eventually(t, "a receive has had the deaf one closed", func() bool {
		groups++
		_, messages := f.grpc().tryReceive(receiving("t", func(r *api.ReceiveMessageRequest) { r.Group = resource(fmt.Sprint("g", groups)) }))
		return len(messages) == 1 && f.log.has(closedForNotReading)
	})
}

func TestAnotherProtocolOnTheGRPCPortIsNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	if _, err := f.dial(f.at.GRPC).Send(t.Context(), queue, nil, []byte("body")); err == nil {
		t.Error("a Remoting send has succeeded")
	}
	harness.Eventually(t, "the node logs why", func() bool { return f.log.has("clients of Remoting need the name server") })
}
