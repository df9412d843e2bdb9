// Package grpc serves a broker over RocketMQ's gRPC API. It decodes calls, asks the broker, and encodes what that
// returns. It decides nothing about messages, groups or rights.
//
// Every call has a goroutine, which waits for the call's own receipt, so the calls that arrive together share a commit.
// A client is known by its id and its user, whichever connection it calls on, and has one session with the broker.
// Errors travel in the response's status, under the gRPC status OK, as the clients expect.
package grpc

import (
	"context"
	"net/netip"
	"sync"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/frontend/grpc/server"
)

// Config says where a front end is.
type Config struct {
	// StoreHost is what records carry: without an IP, the one that the client dialled.
	StoreHost netip.AddrPort
	Cluster   Cluster
	// MaxClients bounds the clients beyond the first of each connection.
	MaxClients int
	// Requests is from NewRequests.
	Requests *stats.Requests
}

// A frontEnd is what all connections share.
type frontEnd struct {
	Config
	// ctx ends when the broker stops.
	ctx      context.Context
	broker   *broker.Broker
	settings *broker.Config
	meters   *stats.Meters
	clients  clients
	timeout  sharedTimeout
}

// Serve serves b on the port until ctx ends. It then responds to what it has accepted.
func Serve(ctx context.Context, b *broker.Broker, config Config, port *server.Port) {
	f := &frontEnd{Config: config, ctx: ctx, broker: b, settings: b.Config(), meters: b.Config().Meters}
	f.clients.init(f)
	f.timeout.length = f.settings.StoreTimeout
	var expiring sync.WaitGroup
	defer expiring.Wait()
	expiring.Go(func() { f.clients.expire(ctx) })
	lasting := server.Methods{Streaming: api.MessagingService_Telemetry_FullMethodName, Polling: api.MessagingService_ReceiveMessage_FullMethodName}
	port.Serve(ctx, lasting, f.open)
}

// await returns once a write may be acknowledged.
func (f *frontEnd) await(ctx context.Context, receipt broker.Receipt) error {
	f.meters.AwaitingCommit.Add(1)
	defer f.meters.AwaitingCommit.Add(-1)
	return f.broker.Await(ctx, receipt)
}
