package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/http/metrics"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	httpTimeout        = 10 * time.Second
	maxHTTPHeaderBytes = 16 << 10
	// maxProfiles bounds those in memory at once. One of all stacks can take 64 MiB.
	maxProfiles = 2

	// The profiles sample one in so many contended locks, and one wait in so much time spent waiting.
	mutexSampling = 100
	blockSampling = time.Millisecond
)

// Watching says what the HTTP endpoint shows.
type Watching struct {
	Profiles bool
	// StopDelay is how long the node serves on after /readyz has turned false.
	StopDelay time.Duration
}

// A service is a broker that is answering clients.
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

// health fails only if a restart could help.
func (c *condition) health() error {
	if s := c.serving.Load(); s != nil {
		if err := s.store.Err(); !disk.IsFull(err) {
			return err
		}
	}
	return nil
}

// observe must come before the store is opened.
func (n *node) observe() {
	n.exporter = metrics.New(metrics.Config{Cluster: n.Cluster, BrokerName: n.BrokerName, Dir: n.Dir, Meters: n.meters, State: n.state})
	n.Store.Observer, n.door.Refused = n.exporter.Observer(), n.meters.Refusals.Count
}

func (n *node) state() metrics.State {
	state := metrics.State{Ready: n.readiness() == nil, Store: n.store.Load()}
	if s := n.serving.Load(); s != nil {
		state.Broker = s.broker
	}
	if l := n.leader.Load(); l != nil {
		state.Replicas = l.Status()
	}
	return state
}

// probe answers anybody. The cause of a failure can name a topic's files, so that is only for those who may read the metrics.
func (n *node) probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if err := check(); err != nil {
			cause := "not ok"
			if n.guard.checkHTTP(request, (*auth.Guard).CheckMetrics) == nil {
				cause = err.Error()
			}
			http.Error(w, cause, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // the client may be gone
	}
}

// delayStop returns a context that ends after ctx, once /readyz has been false for StopDelay.
func (n *node) delayStop(ctx context.Context) (delayed context.Context, release func()) {
	delayed, stop := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() {
		defer stop()
		wasReady := n.readiness() == nil
		if n.stopping.Store(true); wasReady && n.StopDelay > 0 {
			n.Logger.Info("stopping after a delay", "delay", n.StopDelay)
			sleep(delayed, n.StopDelay)
		}
	})
	return delayed, func() {
		forget()
		stop()
	}
}

func (n *node) serveHTTP() (stop func()) {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", n.restrict((*auth.Guard).CheckMetrics, n.exporter.Handler()))
	routes.Handle("GET /healthz", n.probe(n.health))
	routes.Handle("GET /readyz", n.probe(n.readiness))
	if n.Profiles {
		routes.Handle("GET /debug/pprof/", n.restrict((*auth.Guard).CheckAdmin, profiles()))
	}
	listener := newEvictingListener(n.http, budget.MaxHTTPConnections, func() { n.meters.Refusals.Count("connections") })
	httpServer := &http.Server{
		Handler: routes, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, MaxHeaderBytes: maxHTTPHeaderBytes,
		ErrorLog: slog.NewLogLogger(n.Logger.Handler(), slog.LevelWarn), ConnContext: withConn, ConnState: listener.noteState,
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := httpServer.Serve(n.guard.httpListener(listener)); !errors.Is(err, http.ErrServerClosed) {
			n.Logger.Error("the HTTP endpoint has stopped", "error", err)
		}
	})
	return func() {
		_ = httpServer.Close()
		serving.Wait()
	}
}

// profiles leaves out pprof's page of the command line, which is no profile.
func profiles() http.Handler {
	routes := http.NewServeMux()
	runtime.SetMutexProfileFraction(mutexSampling)
	runtime.SetBlockProfileRate(int(blockSampling))
	routes.HandleFunc("GET /debug/pprof/", pprof.Index)
	routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	running := make(chan struct{}, maxProfiles)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
			routes.ServeHTTP(w, request)
		default:
			http.Error(w, fmt.Sprintf("%d profiles are being taken, which is the limit", maxProfiles), http.StatusServiceUnavailable)
		}
	})
}
