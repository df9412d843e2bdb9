// Package metrics shows a node to Prometheus, under RocketMQ's names and under its own.
//
// Nothing here runs for a message. The broker gathers its counts in package stats,
// and a scrape reads those and the node's tables as they are at that moment.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A State is a node at one moment.
type State struct {
	Ready bool
	// Unregistered says that every name server has failed the serving broker's last registration.
	Unregistered bool
	// Store is nil until it has first been opened, Broker while no clients are served, and Replicas unless the node leads.
	Store    *store.Store
	Broker   *broker.Broker
	Replicas *replica.Status
	Reloads  Reloads
}

// Config says which node an Exporter shows.
type Config struct {
	Cluster, BrokerName, Dir string
	Meters                   *stats.Meters
	State                    func() State
}

// An Exporter outlives the node's stores and brokers.
type Exporter struct {
	config        Config
	syncs, writes stats.Histogram
	storeTimes    *storeTimeReader
}

// New returns an Exporter, whose Observer the node's stores must be given.
func New(config Config) *Exporter { return &Exporter{config: config, storeTimes: newStoreTimeReader()} }

// Observer counts a store's writes and syncs.
func (e *Exporter) Observer() store.Observer {
	return store.Observer{
		Wrote:  func(bytes int) { e.writes.Observe(writeBounds, int64(bytes), 1) },
		Synced: func(took time.Duration) { e.syncs.Observe(syncBounds, int64(took), 1) },
	}
}

// Handler serves the page, with the figures of the process and of Go's runtime.
func (e *Exporter) Handler() http.Handler {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gather := func() ([]*dto.MetricFamily, error) {
		families, err := process.Gather()
		return append(e.gather(), families...), err
	}
	return newPageServer(promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, DisableCompression: true,
		EnableOpenMetrics: true, // RocketMQ does so too, and it decides how Prometheus 2 spells a bucket's bound.
	}))
}

func (e *Exporter) gather() []*dto.MetricFamily {
	state := e.config.State()
	p := newPage("cluster", e.config.Cluster, "node_id", e.config.BrokerName, "node_type", "broker")
	p.gauge("uringmq_ready", "1 while /readyz answers 200.").add(oneIf(state.Ready), p.common)
	p.gauge("uringmq_unregistered", "1 while no name server has accepted the broker's last registration.").add(oneIf(state.Unregistered), p.common)
	p.addReloads(state.Reloads)
	p.addRequests(e.config.Meters)
	p.addDisk(store.LogDir(e.config.Dir), &e.syncs, &e.writes)
	p.addReplicas(state.Replicas)
	if state.Store != nil {
		p.addStore(state.Store)
	}
	if state.Broker != nil {
		report := state.Broker.Report()
		backlogs := backlogsOf(report.Lags)
		times := e.storeTimes.read(report.Store, backlogs)
		p.addBroker(report, state.Broker.Permission(), times.log)
		p.addTopics(report)
		p.addDeliveries(report)
		p.addBacklogs(backlogs, times)
		p.addUnattended(&report, backlogs)
	}
	return p.finish()
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
