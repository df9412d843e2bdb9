package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/benchmarks/loads"
)

const (
	// The reused store is small, so that writing through it takes seconds.
	reusedSegment   = 256 << 20
	reusedRetention = 4 * reusedSegment
)

// A target is a broker of RocketMQ's protocol, which `uringmq bench` loads.
type target struct {
	*deployment
	namesrv string
}

func (b target) run(ctx context.Context, t trial) (sample, error) {
	args := []string{
		"bench", "--target", b.namesrv, "--target-pid", strconv.Itoa(b.broker().pid()),
		"--size", strconv.Itoa(t.Size), "--producers", strconv.Itoa(t.Connections), "--inflight", strconv.Itoa(t.InFlight),
		"--batch", strconv.Itoa(t.Batch), "--topics", strconv.Itoa(t.Topics), "--queues", strconv.Itoa(t.Queues),
		"--workload", string(t.Kind), "--consumers", strconv.Itoa(t.Pullers), "--rate", strconv.FormatFloat(t.Rate, 'f', -1, 64),
		"--warmup", t.warmup.String(), "--duration", t.duration.String(),
		"--max-disk", strconv.FormatInt(t.maxBytes, 10), "--read-back=false", "--json", "-",
	}
	if sends(t.load) {
		// The topic is kept, so that no run but the first pays for making its queues.
		args = append(args, "--topic", "peers-"+strconv.Itoa(t.Queues))
	}
	text, err := output(command(ctx, b.dir, b.uringmq, args...))
	if err != nil {
		return sample{}, err
	}
	return parseBench(text, t.load)
}

func parseBench(text []byte, l load) (sample, error) {
	var report struct {
		Results []struct {
			sample
			Consumed float64 `json:"consumed_per_sec"`
			Delivery latency `json:"read_latency"`
		}
	}
	if err := json.Unmarshal(text, &report); err != nil {
		return sample{}, fmt.Errorf("read the output of uringmq bench: %w", err)
	}
	if len(report.Results) != 1 {
		return sample{}, fmt.Errorf("uringmq bench gave %d results for one run", len(report.Results))
	}
	result := report.Results[0]
	switch l.Kind {
	case loads.Pull:
		result.Rate = result.Consumed
	case loads.Tail:
		result.latency = result.Delivery
	}
	if result.Rate <= 0 {
		return sample{}, errors.New("no message got through")
	}
	return result.sample, nil
}

type uringmq struct {
	target
	// These are the addresses of its ports.
	remoting, grpc string
}

// reclaim has nothing to do: the store is either thrown away or bounded by retention.
func (uringmq) reclaim(context.Context) error { return nil }

func startFreshUringmq(ctx context.Context, s *deployment) (server, error) {
	return startUringmq(ctx, s)
}

// startReusedUringmq writes through the store, so that every later segment is an expired one.
func startReusedUringmq(ctx context.Context, s *deployment) (server, error) {
	u, err := startUringmq(ctx, s, "--segment-size", strconv.Itoa(reusedSegment), "--retention-size", strconv.Itoa(reusedRetention))
	if err != nil {
		return nil, err
	}
	fill := load{Kind: loads.Send, Size: 64 << 10, Connections: 2, InFlight: 128, Batch: 1, Topics: 1, Queues: loads.UsualQueues}
	result, err := u.run(ctx, trial{load: fill, duration: 10 * time.Minute, maxBytes: reusedRetention + 2*reusedSegment})
	if sent := result.Messages * int64(fill.Size); err == nil && sent < reusedRetention {
		err = fmt.Errorf("only %d of the store's %d MiB were written", sent>>20, reusedRetention>>20)
	}
	return u, err
}

// startReplicatedUringmq returns once the slave is in sync, which is enough for a server of one run.
func startReplicatedUringmq(ctx context.Context, s *deployment) (server, error) {
	port, err := freePorts(1)
	if err = errors.Join(err, s.addSlave()); err != nil {
		return nil, err
	}
	master, err := startUringmq(ctx, s, "--role", "sync-master", "--replica-listen", loopback(port))
	if err != nil {
		return nil, err
	}
	_, err = startUringmq(ctx, s.slave, "--role", "slave", "--broker-id", "1", "--master", loopback(port), "--replica-listen", loopback(0))
	if err != nil {
		return nil, err
	}
	return master, s.slave.broker().await(ctx, func(ctx context.Context) error {
		text, err := output(command(ctx, s.dir, s.uringmq, "cluster", "--master", loopback(port), "--json"))
		if err != nil {
			return err
		}
		return checkUringmqSlave(text)
	})
}

func checkUringmqSlave(cluster []byte) error {
	var status struct {
		Nodes []struct {
			Leader bool
			InSync bool  `json:"in_sync"`
			Lag    int64 `json:"lag_bytes"`
		}
	}
	if err := json.Unmarshal(cluster, &status); err != nil {
		return fmt.Errorf("read the output of uringmq cluster: %w", err)
	}
	for _, node := range status.Nodes {
		if !node.Leader && node.InSync && node.Lag == 0 {
			return nil
		}
	}
	return fmt.Errorf("the slave is not in sync: %s", cluster)
}

func startUringmq(ctx context.Context, s *deployment, flags ...string) (uringmq, error) {
	port, err := freePorts(4)
	if err != nil {
		return uringmq{}, err
	}
	args := []string{
		"serve", "--dir", "store", "--flush", s.flush, "--allow-volatile",
		"--namesrv-listen", loopback(port), "--listen", loopback(port + 1), "--http-listen", loopback(port + 2), "--grpc-listen", loopback(port + 3),
	}
	p, err := s.start("uringmq", command(ctx, s.dir, s.uringmq, append(args, flags...)...))
	if err != nil {
		return uringmq{}, err
	}
	return uringmq{target{s, loopback(port)}, loopback(port + 1), loopback(port + 3)}, p.awaitLog(ctx, "msg=ready")
}
