// Package remoting serves a broker over RocketMQ's Remoting protocol. It decodes requests, calls the
// broker, and encodes what that returns. It decides nothing about messages, groups or rights.
//
// With stock clients the costs are headers, system calls and switches between threads, not the disk. So the sends
// that arrive together share one reservation in the log, nothing waits for them one by one, and all the responses of
// a commit leave in one call. With io_uring, an event loop does all that for the connections that only send, and writes
// the log too (loop.go). Otherwise a connection's goroutine submits them, and a second one responds (acks.go).
// A request that may wait for the disk gets a goroutine of its own. A pull gets one only if it has to, and none while it is parked.
package remoting

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// Config says where a front end is.
type Config struct {
	// Address is where it listens, and StoreHost what records carry: without an IP, the one that the client dialled.
	Address, StoreHost netip.AddrPort
	Namesrv            string
	Server             server.Options
	// Loops is how many event loops serve sends. With 0 there are some if the store uses io_uring, for the loads that they speed up.
	Loops int
	// Requests is from NewRequests.
	Requests *stats.Requests
	// RuntimeInfo, if set, adds to the broker's runtime information. By it other nodes learn who has the broker's name.
	RuntimeInfo func() map[string]string
	// RunningSettings, if set, lists the settings of the node.
	RunningSettings func() wire.Settings
	// Route asks the name servers which brokers have a topic.
	Route func(ctx context.Context, topic string) (wire.Route, error)
}

// A frontEnd is what all connections share.
type frontEnd struct {
	Config
	broker   *broker.Broker
	settings *broker.Config
	meters   *stats.Meters
	// traceOn is in every send's response.
	traceOn   []byte
	responder *wire.SendResponder

	// spawned counts the requests that have a goroutine of their own.
	spawned atomic.Int64
	// longPolls counts the pops that may wait, until their responses are written.
	longPolls atomic.Int64
	// relayed counts the bytes of the requests that wait for another client's response.
	relayed atomic.Int64
	senders senderCount
}

// Serve serves b on the listeners until ctx ends. It then responds to what it has accepted.
func Serve(ctx context.Context, b *broker.Broker, config Config, listeners ...*net.TCPListener) {
	settings := b.Config()
	f := &frontEnd{Config: config, broker: b, settings: settings, meters: settings.Meters, traceOn: strconv.AppendBool(nil, settings.Trace)}
	f.responder = wire.NewSendResponder(wire.TextField(record.PropertyRegion, broker.Region), wire.TextField(record.PropertyTraceOn, string(f.traceOn)))
	f.Server.Loops = f.startLoops()
	if f.Server.Loops != nil {
		defer f.Server.Loops.Close()
	}
	var serving sync.WaitGroup
	for _, listener := range listeners {
		serving.Go(func() { server.Serve(ctx, listener, f.Server, f.open) })
	}
	serving.Wait()
}
