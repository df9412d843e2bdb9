package node

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/http"
	"github.com/uringmq/uringmq/internal/frontend/http/metrics"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// Monitoring configures the HTTP endpoint.
type Monitoring struct {
	Profiles bool
	// ConsoleHosts are more names under which the console is served.
	ConsoleHosts []string
	// StopDelay is how long the node serves on after /readyz has turned false.
	StopDelay time.Duration
}

// A service is a broker that is serving clients.
type service struct {
	store  *store.Store
	broker *broker.Broker
}

// condition is what the probes report.
type condition struct {
	started, stopping atomic.Bool
	serving           atomic.Pointer[service]
}

func (c *condition) readiness() error {
	switch {
	case c.stopping.Load():
		return errors.New("stopping")
	case !c.started.Load():
		return errors.New("starting")
	case c.serving.Load() == nil:
		return errors.New("not serving clients: following another node, or opening the store again")
	}
	return nil
}

// health fails only if a restart could help, which it cannot with a full disk.
func (c *condition) health() error {
	if s := c.serving.Load(); s != nil {
		if err := s.store.Err(); !disk.IsFull(err) {
			return err
		}
	}
	return nil
}

// observe sets up the metrics. It must come before the store is opened.
func (n *node) observe() {
	n.exporter = metrics.New(metrics.Config{Cluster: n.Cluster, BrokerName: n.BrokerName, Dir: n.Dir, Meters: n.meters, State: n.state})
	n.Store.Observer, n.server.Refused = n.exporter.Observer(), n.meters.Refusals.Count
}

func (n *node) state() metrics.State {
	state := metrics.State{Ready: n.readiness() == nil, Store: n.store.Load(), Reloads: n.running.reloads()}
	if s := n.serving.Load(); s != nil {
		state.Broker, state.Unregistered = s.broker, n.routes.RegistrationErr() != nil
	}
	if l := n.leader.Load(); l != nil {
		state.Replicas = l.Status()
	}
	return state
}

// delayStop returns a context that ends after ctx, once /readyz has been false for StopDelay.
func (n *node) delayStop(ctx context.Context) (delayed context.Context, release func()) {
	delayed, stop := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() {
		defer stop()
		wasReady := n.readiness() == nil
		n.stopping.Store(true)
		if wasReady && n.StopDelay > 0 {
			n.Logger.Info("stopping after a delay", "delay", n.StopDelay)
			_ = wait.Sleep(delayed, n.StopDelay) // the stop follows either way
		}
	})
	return delayed, func() {
		forget()
		stop()
	}
}

// serveHTTP must come before the store is opened.
func (n *node) serveHTTP() (stop func()) {
	pages, stopConsole := n.startConsole()
	config := http.Config{
		Logger: n.Logger, Metrics: n.exporter.Handler(), Console: pages, Health: n.health, Readiness: n.readiness, Profiles: n.Profiles,
		TLSMode: n.TLSMode, TLSClientAuth: n.TLSClientAuth, ACL: n.guard.acl, Rejected: n.meters.Refusals.Count,
	}
	if n.Identity.Cert != "" {
		config.TLS = n.guard.own
	}
	stopServer := http.Serve(n.http, config)
	return func() {
		stopServer()
		stopConsole()
	}
}
