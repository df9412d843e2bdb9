package console

import (
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A nodeInfo is what every page needs. Any user may learn it.
type nodeInfo struct {
	NeedsLogin bool `json:"needs_login"`
	// User is empty if there is no ACL.
	User    string `json:"user,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Broker  string `json:"broker,omitempty"`
	Phase   Phase  `json:"phase,omitempty"`
	// HasBroker says that there are topics and groups to show, and SeesBroker that the user may see the node's own figures.
	HasBroker  bool `json:"has_broker,omitempty"`
	SeesBroker bool `json:"sees_broker,omitempty"`
}

// node is how the page finds out that it needs a login, so the lack of one is no error here.
func (c *Console) node(w http.ResponseWriter, request *http.Request) {
	user, err := c.tokens.user(request, time.Now())
	if err != nil {
		writeJSON(w, http.StatusOK, nodeInfo{NeedsLogin: true})
		return
	}
	state := c.config.State()
	info := nodeInfo{
		Cluster: escape.Line(c.config.Cluster), Broker: escape.Line(c.config.BrokerName), Phase: state.Phase,
		HasBroker: state.Broker != nil, SeesBroker: user.Allow(auth.ReadMetrics, nil) == nil,
	}
	if user != auth.Root {
		info.User = escape.Line(user.Name())
	}
	writeJSON(w, http.StatusOK, info)
}

type overview struct {
	// Samples are those after the one that the page has named.
	Samples       []sample `json:"samples"`
	UptimeSeconds int64    `json:"uptime_seconds"`
	MemoryLimit   int64    `json:"memory_limit"`
	Backend       string   `json:"backend,omitempty"`
	Flush         string   `json:"flush,omitempty"`
	// Problems are the node's own, in plain words.
	Problems []string `json:"problems,omitempty"`
	// Totals is nil while there is no broker, or its inventory is held up by the disk.
	Totals *totals `json:"totals,omitempty"`
}

func (c *Console) overview(q *query) (*overview, error) {
	if err := q.user.Allow(auth.ReadMetrics, nil); err != nil {
		return nil, err
	}
	after, err := q.number("after", 0, 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	o := &overview{Samples: c.history.after(after), UptimeSeconds: int64(time.Since(c.started).Seconds()), MemoryLimit: c.config.Memory}
	if s := q.state.Store; s != nil {
		backend, _ := s.Backend()
		o.Backend, o.Flush, o.Problems = string(backend), string(s.Options().Flush), problemsOf(s)
	}
	if b := q.state.Broker; b != nil && b.Permission()&topics.PermWrite == 0 {
		o.Problems = append(o.Problems, "The broker refuses sends: it is being drained, or its --permission says so.")
	}
	for _, r := range c.config.Replication().Replicas {
		if !r.Connected {
			o.Problems = append(o.Problems, fmt.Sprintf("The replica %s is not connected.", escape.Line(r.Address)))
		}
	}
	if v, err := c.view(q); err == nil {
		o.Totals = &v.totals
	}
	return o, nil
}

func problemsOf(s *store.Store) (problems []string) {
	if err := s.Err(); err != nil {
		problems = append(problems, "The store takes no writes: "+escape.Line(err.Error()))
	}
	if damaged := s.Stats().Damaged; damaged > 0 {
		problems = append(problems, fmt.Sprintf("The log has damaged ranges that are not repaired (%d). The broker's log names them.", damaged))
	}
	return problems
}

type replicaSet struct {
	Replication
	// LogEnd is nil until the store is open.
	LogEnd *int64 `json:"log_end"`
}

func (c *Console) replicas(q *query) (replicaSet, error) {
	if err := q.user.Allow(auth.ReadMetrics, nil); err != nil {
		return replicaSet{}, err
	}
	set := replicaSet{Replication: c.config.Replication()}
	set.Master = escape.Line(set.Master)
	for i := range set.Replicas {
		set.Replicas[i].Address = escape.Line(set.Replicas[i].Address)
	}
	if s := q.state.Store; s != nil {
		set.LogEnd = new(s.Stats().LogEnd)
	}
	return set, nil
}
