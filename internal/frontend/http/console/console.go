// Package console is a node's read-only web console: the embedded files of its page, and the JSON that the page polls.
//
// An open page must cost the broker next to nothing, however many there are. So the charts come from a ring that
// one goroutine fills each second (history.go), and the tables from one inventory that all pages share (snapshots.go).
//
// The guards come in this order: who may connect and under which name (guard.go), who the user is (login.go), and
// what that user may see, which the broker decides. All text that a client wrote is escaped here, and the page
// puts it into text nodes alone.
package console

import (
	"context"
	"embed"
	"io/fs"
	"log/slog"
	"net/http"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/storage/store"
)

//go:embed assets
var embedded embed.FS

// Patterns are the routes that a Console serves.
var Patterns = []string{"GET /{$}", "GET /console/"}

// Config says which node a Console shows, and to whom.
type Config struct {
	Cluster, BrokerName, Dir string
	// Memory is the node's budget, in bytes.
	Memory      int64
	State       func() State
	Replication func() Replication

	// ACL is nil if there are no users, and then only loopback is served.
	ACL *auth.ACL
	// Hosts are the names, beside addresses and localhost, under which a node with an ACL is served.
	Hosts []string
	// Rejected is called for each request that the guards turn away.
	Rejected func(cause string)
	Logger   *slog.Logger
}

// A Phase is what a node is doing.
type Phase string

// The phases. A node that is Reopening has run out of disk space, and one that is Following serves no clients.
const (
	Starting  Phase = "starting"
	Serving   Phase = "serving"
	Following Phase = "following"
	Reopening Phase = "reopening"
	Stopping  Phase = "stopping"
)

// A State is a node at one moment.
type State struct {
	Phase Phase
	// Store is nil until it has first been opened, and Broker while no clients are served.
	Store  *store.Store
	Broker *broker.Broker
}

// Replication is what a node knows of the others of its name.
type Replication struct {
	// Role is empty for a node that is alone.
	Role string `json:"role"`
	// Master is the replica address of a slave's master or a follower's leader, if the node knows one.
	Master string `json:"master,omitempty"`
	Term   int64  `json:"term,omitempty"`
	// Replicas are known only to a leader or a master.
	Replicas []Replica `json:"replicas,omitempty"`
}

// A Replica is one node of a set, by its replica address.
type Replica struct {
	Address   string `json:"address"`
	Leader    bool   `json:"leader"`
	InSync    bool   `json:"in_sync"`
	Connected bool   `json:"connected"`
	// LagBytes is unknown unless it is connected.
	LagBytes *int64 `json:"lag_bytes"`
}

// A Console outlives the node's stores and brokers.
type Console struct {
	config    Config
	started   time.Time
	routes    *http.ServeMux
	tokens    tokens
	history   *history
	snapshots *snapshots
	// queries and searches have an entry for each request that is being served.
	queries, searches chan struct{}
}

// New returns a Console, whose charts stay empty unless it is run.
func New(config Config) *Console {
	c := &Console{
		config: config, started: time.Now(), routes: http.NewServeMux(), tokens: newTokens(config.ACL),
		history: newHistory(store.LogDir(config.Dir)), snapshots: newSnapshots(),
		queries: make(chan struct{}, maxQueries), searches: make(chan struct{}, maxSearches),
	}
	c.routeAssets()
	c.routeAPI()
	return c
}

// routeAssets gives each file a route of its own, so that no folder is listed. They hold no data, and so need no login.
func (c *Console) routeAssets() {
	// The walk cannot fail, since the files are in memory.
	_ = fs.WalkDir(embedded, "assets", func(name string, entry fs.DirEntry, _ error) error {
		pattern := "GET /console/" + name
		if entry.Name() == "index.html" {
			pattern = "GET /{$}"
		}
		if !entry.IsDir() {
			c.routes.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) { http.ServeFileFS(w, request, embedded, name) })
		}
		return nil
	})
}

// Synced notes the time of one fsync of the log, for store.Observer.
func (c *Console) Synced(took time.Duration) { c.history.commits.observe(took) }

// Run samples the node until ctx ends.
func (c *Console) Run(ctx context.Context) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		now := time.Now()
		c.history.sample(now, c.config.State())
		c.snapshots.expire(now)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (c *Console) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	protect(w.Header())
	if err := c.admit(request); err != nil {
		c.reject(request, err)
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	c.routes.ServeHTTP(w, request)
}

func (c *Console) reject(request *http.Request, why error) {
	c.config.Rejected("acl")
	c.config.Logger.Warn("refusing a request for the console", "client", request.RemoteAddr, "error", why)
}
