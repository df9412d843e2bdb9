package node

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

const httpTimeout = 10 * time.Second

// Watching says what the HTTP endpoint shows.
type Watching struct{}

func (n *node) serveHTTP() (stop func()) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if s := n.store.Load(); s != nil && s.Err() != nil {
			http.Error(w, s.Err().Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // the client may be gone
	})
	httpServer := &http.Server{Handler: routes, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := httpServer.Serve(n.http); !errors.Is(err, http.ErrServerClosed) {
			n.Logger.Error("the HTTP endpoint has stopped", "error", err)
		}
	})
	return func() {
		_ = httpServer.Close()
		serving.Wait()
	}
}
