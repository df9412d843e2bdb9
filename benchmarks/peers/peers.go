package main

import (
	"context"
	"time"
)

// A lifetime says how long one server, and its store, is used.
type lifetime int

const (
	oneRun lifetime = iota
	// onePhase is for as long as the loads have the same flush mode.
	onePhase
	allPhases
)

// A peer is a broker to measure.
type peer struct {
	name, title string
	takes       func(load) bool
	lifetime    lifetime
	jvm         bool
	// A replicated peer has a synchronous slave, and is measured only if it is asked for.
	replicated bool
	// A peer for gRPC needs a network namespace, and so is also measured only if it is asked for.
	grpc bool
	// disk is the most that its files take besides the messages of one run.
	disk int64
	// Of uringmq's own arrangements, files is the state in which fio's must be for a fair comparison.
	files fileState
	// install, if there is anything to install, returns the path that start is given.
	install func(context.Context, *installer) (string, error)
	start   func(context.Context, *deployment) (server, error)
}

var peers = []*peer{
	{
		name: "uringmq", title: "uringmq", takes: overRemoting, lifetime: oneRun,
		disk: 2 << 30, files: fresh, start: startFreshUringmq,
	},
	{
		name: "uringmq-reused", title: "uringmq, reused segments", takes: sends, lifetime: onePhase,
		disk: reusedRetention * 3 / 2, files: written, start: startReusedUringmq,
	},
	{
		name: "rocketmq", title: "RocketMQ " + rocketmqVersion, takes: overRemoting, lifetime: onePhase, jvm: true,
		disk: 3 << 30, install: installRocketmq, start: startRocketmq,
	},
	{
		name: "kafka", title: "Kafka " + kafkaVersion, takes: sendsToFewQueues, lifetime: allPhases, jvm: true,
		disk: kafkaIdleDisk, install: installKafka, start: startKafka,
	},
	{
		name: "nats", title: "NATS JetStream " + natsVersion, takes: sendsToFewQueues, lifetime: oneRun,
		install: installNATS, start: startNATS,
	},
	{
		name: "uringmq-replicated", title: "uringmq with a slave", takes: syncSends, lifetime: oneRun, replicated: true,
		disk: 4 << 30, files: fresh, start: startReplicatedUringmq,
	},
	{
		name: "rocketmq-replicated", title: "RocketMQ " + rocketmqVersion + " with a slave", takes: syncSends, lifetime: onePhase, jvm: true, replicated: true,
		disk: 6 << 30, install: installRocketmq, start: startReplicatedRocketmq,
	},
	{
		name: "uringmq-grpc", title: "uringmq by gRPC", takes: isGRPC, lifetime: onePhase, grpc: true,
		disk: 4 << 30, files: fresh, start: startGRPCUringmq,
	},
	{
		name: "rocketmq-grpc", title: "RocketMQ " + rocketmqVersion + " with its proxy", takes: isGRPC, lifetime: onePhase, jvm: true, grpc: true,
		disk: 3 << 30, install: installProxy, start: startProxy,
	},
}

// A server is a peer that has been started.
type server interface {
	// run measures one trial.
	run(context.Context, trial) (sample, error)
	// reclaim frees the disk space of the runs so far.
	reclaim(context.Context) error
}

// A trial is one run of a load.
type trial struct {
	load
	warmup, duration time.Duration
	maxBytes         int64
	// isTimed is false of a run that only prepares the server.
	isTimed bool
}

// A latency is a distribution, in milliseconds.
type latency struct {
	P50  float64 `json:"p50_ms"`
	P99  float64 `json:"p99_ms"`
	P999 float64 `json:"p999_ms"`
	Max  float64 `json:"max_ms"`
}

// A sample is what one run measured. Its JSON is that of `uringmq bench`.
type sample struct {
	Rate float64 `json:"msgs_per_sec"`
	latency
	Messages int64   `json:"messages"`
	Errors   int64   `json:"errors"`
	Seconds  float64 `json:"seconds"`
	CatchUp  float64 `json:"catch_up_seconds"`

	ServerCPU    float64 `json:"cpu_us_per_msg"`
	GeneratorCPU float64 `json:"generator_cpu_us_per_msg"`
	// PeakMemory is the server's, without the page cache.
	PeakMemory int64 `json:"peak_memory_bytes"`
}
