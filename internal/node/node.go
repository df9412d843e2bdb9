// Package node runs a store, its broker, the built-in name server and the HTTP
// endpoint as one process.
package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/cluster/namesrv/registrar"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/frontend/grpc"
	grpcserver "github.com/uringmq/uringmq/internal/frontend/grpc/server"
	"github.com/uringmq/uringmq/internal/frontend/http/metrics"
	"github.com/uringmq/uringmq/internal/frontend/remoting"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// The defaults of Config.
const (
	DefaultDir           = "./uringmq-data"
	DefaultListen        = "127.0.0.1:10911"
	DefaultNamesrvListen = "127.0.0.1:9876"
	DefaultGRPCListen    = "127.0.0.1:8081"
	DefaultHTTPListen    = "127.0.0.1:5557"
	DefaultCluster       = "DefaultCluster"
	DefaultBrokerName    = "broker-a"
	DefaultRetentionAge  = 72 * time.Hour
)

// reopenPause is how often a store whose write ran out of space looks for more.
const reopenPause = 2 * time.Second

// Config says what to run, and where.
type Config struct {
	Dir                string
	Store              store.Options
	Listen, HTTPListen string
	// HTTPMayMove lets the HTTP endpoint take a free port if its own is in use.
	HTTPMayMove bool
	// NamesrvListen is the built-in name server's address. With "" there is none.
	NamesrvListen string
	// Namesrvs are other name servers to register with.
	Namesrvs            []string
	Cluster, BrokerName string
	// Advertise is the host, or host:port, at which clients reach the broker, if not Listen.
	Advertise string
	GRPC
	broker.Features
	Replicas
	Security
	Limits
	Monitoring
	Reloading
	// Tests shorten these. RetryInterval is the pause before the store is opened again or a registration is
	// repeated, and AskTimeout the wait for another node of the same name. Zero means the default.
	RetryInterval, AskTimeout time.Duration
	Logger                    *slog.Logger
	// Loops is that of remoting.Config.
	Loops int
	// Ready, if set, is called once the node serves clients.
	Ready func(Addresses)
}

// Defaults is the configuration of `uringmq serve` without flags, but for its logger.
func Defaults() Config {
	return Config{
		Dir: DefaultDir, Listen: DefaultListen, NamesrvListen: DefaultNamesrvListen, HTTPListen: DefaultHTTPListen,
		Cluster: DefaultCluster, BrokerName: DefaultBrokerName, Features: broker.DefaultFeatures(), Replicas: Replicas{MinInSync: DefaultMinInSync},
		GRPC: GRPC{GRPCListen: DefaultGRPCListen, GRPCOptional: true}, Limits: defaultLimits(), Logger: slog.New(slog.DiscardHandler),
	}
}

// OnFreePorts is Defaults for a node that another program runs beside itself.
func OnFreePorts(dir string, options store.Options) Config {
	const anyPort = "127.0.0.1:0"
	c := Defaults()
	c.Dir, c.Store, c.Listen, c.NamesrvListen, c.HTTPListen, c.GRPCListen = dir, options, anyPort, anyPort, anyPort, anyPort
	return c
}

// Addresses are where a node listens. That of a port which it lacks is the zero value.
type Addresses struct{ Broker, Namesrv, HTTP, GRPC netip.AddrPort }

type node struct {
	Config
	// broker has the broker's own port first, and then the VIP port if that was free.
	broker        []*net.TCPListener
	namesrv, http *net.TCPListener
	store         atomic.Pointer[store.Store]

	// names is the built-in name server, or nil.
	names     *namesrv.Server
	routes    *registrar.Registrar
	storeHost netip.AddrPort
	// serveNames starts the built-in name server, once.
	serveNames func()
	announced  sync.Once
	announcing sync.WaitGroup
	condition
	running running

	// server is how the broker and the name server let clients in.
	server                     server.Options
	guard                      *guard
	meters                     *stats.Meters
	requests                   *stats.Requests
	exporter                   *metrics.Exporter
	replicaAddress, lastMaster string
	// closedMaster is the last master that was reported to take no replicas.
	closedMaster string
	// leader is set while the node leads replicas.
	leader atomic.Pointer[replica.Leader]

	// The listener and the port are nil if the node has none for gRPC. The address is that in its routes.
	grpcListener *net.TCPListener
	grpcPort     *grpcserver.Port
	grpcAddress  string
	grpcRequests *stats.Requests
	directory    *registrar.Directory
	set          replicaSet
}

// Run serves until ctx ends. It then leaves the routes, responds to what it has
// accepted, saves the consumers' offsets and closes the store.
// It also stops, with an error, if another broker has its name.
func Run(ctx context.Context, config Config) error {
	n := &node{Config: config, requests: remoting.NewRequests(), grpcRequests: grpc.NewRequests()}
	n.meters = &stats.Meters{Protocols: []*stats.Requests{n.requests, n.grpcRequests}}
	n.Store.Logger, n.server.Logger = n.Logger, n.Logger
	n.Store.Damage = new(store.DamageCounts)
	n.observe()
	if err := n.check(); err != nil {
		return err
	}
	n.running.start(&n.Config)
	// Listening comes first: a taken port then leaves no store behind, and early
	// clients wait in the backlog instead of being told something untrue.
	defer n.closeListeners()
	if err := n.listen(ctx); err != nil {
		return err
	}
	defer n.serveHTTP()()
	ctx, release := n.delayStop(ctx)
	defer release()
	defer n.secure(ctx)()
	ctx, closeRoutes, err := n.openRoutes(ctx)
	if err != nil {
		return err
	}
	defer closeRoutes()
	defer n.openGRPC()()
	n.guard.limitListings(n.names)
	if n.isReplicated() {
		err = n.replicate(ctx)
	} else {
		err = n.runAlone(ctx)
	}
	return cmp.Or(n.routes.Err(), err)
}

func (n *node) runAlone(ctx context.Context) error {
	s, err := store.Open(n.Dir, n.Store)
	if err != nil {
		return err
	}
	n.store.Store(s)
	for {
		b, err := n.newBroker(ctx, s, broker.Role{})
		if err == nil {
			err = n.serve(ctx, s, b, registrar.Role{})
		}
		err = cmp.Or(s.Close(), err)
		if ctx.Err() != nil || !disk.IsFull(s.Err()) {
			return err
		}
		if s, err = n.reopen(ctx); s == nil {
			return err
		}
		n.store.Store(s)
	}
}

func (n *node) newBroker(ctx context.Context, s *store.Store, role broker.Role) (*broker.Broker, error) {
	return broker.New(ctx, s, broker.Config{
		Cluster: n.Cluster, Name: n.BrokerName, Features: n.features(), Role: role, ACL: n.guard.acl, Routes: n.routes, Meters: n.meters, Logger: n.Logger,
	})
}

// serve runs b until ctx ends, or until there is space again after a write ran out of it.
func (n *node) serve(ctx context.Context, s *store.Store, b *broker.Broker, role registrar.Role) error {
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { n.watch(ctx, s, stop) })
	n.serving.Store(&service{s, b})
	defer n.serving.Store(nil)
	n.applyPermission() // A reload may have come since b was made.
	n.routes.SetRole(withStore(role, s))
	// The broker serves meanwhile, because a node that starts under the same name will ask it.
	n.announcing.Go(n.announce)
	config := remoting.Config{
		Address: n.addresses().Broker, StoreHost: n.storeHost, Namesrv: n.namesrvList(), Server: n.server, Requests: n.requests, RuntimeInfo: n.runtimeInfo,
		Loops: n.Loops, RunningSettings: n.runningSettings, Route: n.directory.Route,
	}
	serveRemoting := func(ctx context.Context) { remoting.Serve(ctx, b, config, n.broker...) }
	if err := b.Run(ctx, serveRemoting, func(ctx context.Context) { n.serveGRPC(ctx, b) }); err != nil {
		return fmt.Errorf("save the consumers' offsets: %w", err)
	}
	return nil
}

// announce says, once, that the node has started. It waits while another is listed under its name.
func (n *node) announce() {
	n.announced.Do(func() {
		if len(n.Etcd) > 0 {
			n.routes.StandBy()
		}
		n.serveNames()
		if !n.routes.AwaitName() {
			return
		}
		n.started.Store(true)
		at := n.addresses()
		ports := []slog.Attr{slog.String("broker", at.Broker.String()), slog.String("namesrv", n.namesrvList()), slog.String("http", at.HTTP.String())}
		if at.GRPC.IsValid() {
			ports = append(ports, slog.String("grpc", at.GRPC.String()))
		}
		n.Logger.LogAttrs(context.Background(), slog.LevelInfo, "ready", ports...)
		if n.Ready != nil {
			n.Ready(at)
		}
	})
}

// watch reports a store that has stopped writing. Lack of space can pass, so
// then it has the store opened again; any other failure needs an operator.
func (n *node) watch(ctx context.Context, s *store.Store, reopen func()) {
	select {
	case <-ctx.Done():
	case <-s.Failed():
		n.Logger.Error("refusing sends, and still serving pulls", "error", s.Err())
		// Opening it again closes every connection, so that waits for a sign of space.
		for disk.IsFull(s.Err()) && wait.Sleep(ctx, cmp.Or(n.RetryInterval, reopenPause)) == nil {
			if s.Files().HasSpace() {
				reopen()
			}
		}
	}
}

func (n *node) reopen(ctx context.Context) (*store.Store, error) {
	for {
		s, err := store.Open(n.Dir, n.Store)
		if !disk.IsFull(err) {
			return s, err
		}
		n.Logger.Error("cannot open the store again yet", "error", err)
		if wait.Sleep(ctx, cmp.Or(n.RetryInterval, reopenPause)) != nil {
			return nil, err
		}
	}
}
