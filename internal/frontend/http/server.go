// Package http serves a node's probes, metrics, console and profiles.
//
// Probes must work when clients have used up everything else. So this port takes nothing from the
// budget's pools: it has a small, fixed number of connections with small buffers, and evicts the oldest.
package http

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"runtime"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/frontend/http/console"
	"github.com/uringmq/uringmq/internal/frontend/identity"
)

const (
	requestTimeout = 10 * time.Second
	maxHeaderBytes = 16 << 10
	// maxProfiles bounds those in memory at once. A profile of all stacks can take 64 MiB.
	maxProfiles = 2

	// The profiles sample one in so many contended locks, and one wait in so much time spent waiting.
	mutexSampling = 100
	blockSampling = time.Millisecond
)

// Config says what to serve, and to whom.
type Config struct {
	Logger  *slog.Logger
	Metrics http.Handler
	// Console checks its users itself.
	Console *console.Console
	// Health and Readiness are the checks of /healthz and /readyz.
	Health, Readiness func() error
	Profiles          bool

	// TLS has the server's certificate, or is nil. TLSMode and TLSClientAuth apply to every page but the probes.
	TLS           *identity.Identity
	TLSMode       identity.Mode
	TLSClientAuth bool
	// ACL is nil if there are no users.
	ACL *auth.ACL
	// Rejected is called for each request that is rejected, and each connection that is evicted.
	Rejected func(cause string)
}

// Serve serves the listener in the background, until stop closes it.
func Serve(tcp *net.TCPListener, c Config) (stop func()) {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", c.restrict(auth.ReadMetrics, c.Metrics))
	routes.Handle("GET /healthz", c.probe(c.Health))
	routes.Handle("GET /readyz", c.probe(c.Readiness))
	for _, pattern := range console.Patterns {
		routes.Handle(pattern, c.guard(c.checkTLS, c.Console))
	}
	if c.Profiles {
		routes.Handle("GET /debug/pprof/", c.restrict(auth.Administer, profiles()))
	}
	listener := newListener(tcp, func() { c.Rejected("connections") })
	if c.TLS != nil {
		listener = c.TLS.OptionalTLS(listener, c.TLSClientAuth)
	}
	server := &http.Server{
		Handler: routes, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(c.Logger.Handler(), slog.LevelWarn), ConnContext: withConn, ConnState: noteState,
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			c.Logger.Error("the HTTP endpoint has stopped", "error", err)
		}
	})
	return func() {
		_ = server.Close() // the node is stopping anyway
		serving.Wait()
	}
}

// probe serves anybody. The cause of a failure can name a topic's files, so only those who may read the metrics get it.
func (c *Config) probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if err := check(); err != nil {
			cause := "not ok"
			if c.authorize(request, auth.ReadMetrics) == nil {
				cause = err.Error()
			}
			http.Error(w, cause, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // the client may be gone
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
