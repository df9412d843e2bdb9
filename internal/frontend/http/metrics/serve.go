package metrics

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// buildTimeout is how long a scrape waits for those before it.
	buildTimeout = 5 * time.Second
	// maxUnsentBytes bounds the compressed pages that clients have yet to read.
	maxUnsentBytes = 8 << 20
)

// A pageServer builds one page at a time, and compresses it before any is sent. A client that
// does not read then holds a small part of what the page took to build, and keeps nobody else waiting.
type pageServer struct {
	build http.Handler
	// building is the lock of the build, and of compressor.
	building   chan struct{}
	compressor *gzip.Writer

	mu sync.Mutex
	// unsent has the oldest first.
	unsent []*builtPage
}

// A builtPage records a response.
type builtPage struct {
	io.Writer
	header     http.Header
	status     int
	compressed bytes.Buffer
	client     *http.ResponseController
}

func (p *builtPage) Header() http.Header    { return p.header }
func (p *builtPage) WriteHeader(status int) { p.status = status }

func newPageServer(build http.Handler) *pageServer {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return &pageServer{build: build, building: make(chan struct{}, 1), compressor: compressor}
}

func (s *pageServer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	select {
	case s.building <- struct{}{}:
	case <-request.Context().Done():
		return
	case <-time.After(buildTimeout):
		http.Error(w, fmt.Sprintf("other scrapes have kept this one waiting for %v, which is the limit", buildTimeout), http.StatusServiceUnavailable)
		return
	}
	page := s.buildPage(request)
	page.client = http.NewResponseController(w)
	s.add(page)
	defer s.remove(page)

	maps.Copy(w.Header(), page.header)
	body := io.Reader(bytes.NewReader(page.compressed.Bytes()))
	if acceptsGzip(request) {
		w.Header().Set("Content-Encoding", "gzip")
	} else {
		body, _ = gzip.NewReader(body) // This process has made it.
	}
	w.WriteHeader(page.status)
	_, _ = io.Copy(w, body) // The client may be gone.
}

// buildPage ends the turn at building.
func (s *pageServer) buildPage(request *http.Request) *builtPage {
	defer func() { <-s.building }()
	page := &builtPage{Writer: s.compressor, header: http.Header{}, status: http.StatusOK}
	s.compressor.Reset(&page.compressed)
	s.build.ServeHTTP(page, request)
	_ = s.compressor.Close() // A buffer takes everything.
	return page
}

// add cuts off the oldest clients, as far as the new page needs room.
func (s *pageServer) add(page *builtPage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := page.compressed.Cap()
	for _, other := range slices.Backward(s.unsent) {
		size += other.compressed.Cap()
		if size > maxUnsentBytes {
			_ = other.client.SetWriteDeadline(time.Unix(1, 0)) // It fails only if the client is gone.
		}
	}
	s.unsent = append(s.unsent, page)
}

func (s *pageServer) remove(page *builtPage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsent = slices.DeleteFunc(s.unsent, func(other *builtPage) bool { return other == page })
}

// acceptsGzip passes over an entry with a weight, since every client can read a plain page.
func acceptsGzip(request *http.Request) bool {
	return slices.ContainsFunc(strings.Split(request.Header.Get("Accept-Encoding"), ","), func(coding string) bool {
		return strings.TrimSpace(coding) == "gzip"
	})
}
