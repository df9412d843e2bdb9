package node

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/http/metrics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Reloading connects a node to where its settings come from.
type Reloading struct {
	// Settings describe the Config to an admin.
	Settings []wire.Setting
	// Reread, if set, reads the settings again on SIGHUP. It changes nothing.
	Reread func(context.Context) (*Revision, error)
	// Reloaded, if set, hears the outcome of each SIGHUP.
	Reloaded func(error)
}

// A Revision is the settings that can change while a node runs.
type Revision struct {
	Retention  store.RetentionLimits
	Permission int
	// Settings replace Reloading.Settings.
	Settings []wire.Setting
	// Applied is called once the revision is in force.
	Applied func()
}

// running is what a reload changes. It outlives the node's stores and brokers.
type running struct {
	// retention is shared with every store that the node opens.
	retention atomic.Pointer[store.RetentionLimits]

	// mu also keeps a broker that has stopped from changing the routes of the next one.
	mu         sync.Mutex
	permission int
	settings   []wire.Setting
	loaded     time.Time
	last       *wire.Reload
}

// start must come before the store is opened.
func (r *running) start(c *Config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.retention.Store(&store.RetentionLimits{Age: max(c.Store.RetentionAge, 0), Size: c.Store.RetentionSize})
	c.Store.LiveRetention = &r.retention
	r.permission, r.settings, r.loaded = c.Permission, c.Settings, time.Now()
}

func (r *running) reloads() metrics.Reloads {
	r.mu.Lock()
	defer r.mu.Unlock()
	reloads := metrics.Reloads{Loaded: r.loaded, LastFailed: r.last != nil && r.last.Error != ""}
	for _, s := range r.settings {
		if s.AfterRestart != nil {
			reloads.AwaitingRestart++
		}
	}
	return reloads
}

func (r *running) note(failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = &wire.Reload{Time: time.Now().UTC().Truncate(time.Millisecond)}
	if failure != nil {
		r.last.Error = failure.Error()
	} else {
		r.loaded = r.last.Time
	}
}

func (n *node) reload(ctx context.Context) {
	var parts []part
	if n.Reread != nil {
		parts = append(parts, part{"the settings", func() (func(), error) { return n.rereadSettings(ctx) }})
	}
	err := n.guard.reload(parts...)
	n.running.note(err)
	if n.Reloaded != nil {
		n.Reloaded(err)
	}
}

// rereadSettings checks a revision against the settings that the node runs with, which may no longer be the file's.
func (n *node) rereadSettings(ctx context.Context) (apply func(), err error) {
	revision, err := n.Reread(ctx)
	if err != nil {
		return nil, err
	}
	options, policy := n.Store, n.Policy
	options.LiveRetention, options.RetentionAge, options.RetentionSize = nil, revision.Retention.Age, revision.Retention.Size
	policy.Permission = revision.Permission
	if err := cmp.Or(options.Check(), policy.Check()); err != nil {
		return nil, err
	}
	return func() {
		n.running.mu.Lock()
		n.running.retention.Store(&revision.Retention)
		n.running.permission, n.running.settings = revision.Permission, revision.Settings
		n.running.mu.Unlock()
		n.applyPermission()
		revision.Applied()
	}, nil
}

// features are those for a new broker.
func (n *node) features() broker.Features {
	n.running.mu.Lock()
	defer n.running.mu.Unlock()
	features := n.Features
	features.Permission = n.running.permission
	return features
}

// applyPermission brings the broker that serves, if one does, up to date.
func (n *node) applyPermission() {
	n.running.mu.Lock()
	defer n.running.mu.Unlock()
	if s := n.serving.Load(); s != nil {
		s.broker.SetPermission(n.running.permission)
	}
}

// runningSettings shows, where the node chooses a value itself, the one that it has chosen.
func (n *node) runningSettings() wire.Settings {
	n.running.mu.Lock()
	shown := wire.Settings{Settings: slices.Clone(n.running.settings), LastReload: n.running.last}
	n.running.mu.Unlock()
	at := n.addresses()
	chosen := map[string]string{
		"listen": at.Broker.String(), "http-listen": at.HTTP.String(), "namesrv-listen": "", "grpc-listen": "off",
		"memory": humanize.IBytes(uint64(n.Memory)), "max-connections": strconv.Itoa(n.MaxConnections), "max-parked-pulls": strconv.Itoa(n.MaxParkedPulls),
	}
	if n.namesrv != nil {
		chosen["namesrv-listen"] = at.Namesrv.String()
	}
	if at.GRPC.IsValid() {
		chosen["grpc-listen"] = at.GRPC.String()
	}
	for i, s := range shown.Settings {
		if value, ok := chosen[s.Name]; ok {
			shown.Settings[i].Value = value
		}
	}
	return shown
}
