package benchmarks

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/child"
	"github.com/uringmq/uringmq/internal/client"
	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
)

const (
	connections = 8
	// maxWindow keeps one connection's unread answers below what the broker buffers.
	maxWindow = 2048
)

// broker runs `uringmq serve` as a process of its own, and loads it over loopback.
func (t *trial) broker(ctx context.Context) (_ Result, err error) {
	process, err := child.Start(ctx, child.Command(t.Executable, t.dir,
		"--flush", string(t.Flush), "--io", string(t.IO), "--segment-size", strconv.Itoa(segmentSize)))
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, process.Stop()) }()
	conn, err := client.Dial(ctx, process.Broker)
	if err != nil {
		return Result{}, err
	}
	defer conn.Close()
	if err := conn.CreateTopic(ctx, topicName, queues); err != nil {
		return Result{}, err
	}

	m := measurement{latency: newHistogram()}
	acked, err := t.load(ctx, process, conn, &m)
	if err != nil {
		return Result{}, err
	}
	m.lost, err = t.readBack(acked, func(found *ledger, id int, from int64) (int64, error) {
		pulled, err := conn.Pull(ctx, client.Queue{Topic: topicName, ID: id}.PullRequest(from, store.MaxReadCount, "*", 0))
		for _, r := range pulled.Records {
			t.workload.check(found, int(r.QueueID()), r.QueueOffset(), string(r.Properties().Get(record.PropertyUniqueKey)), r.Body())
		}
		return pulled.Next, err
	})
	return t.result(m), err
}

func (t *trial) load(ctx context.Context, process *child.Process, conn *client.Conn, m *measurement) (acked ledger, err error) {
	senders := make([]*sender, max(min(connections, t.InFlight), (t.InFlight+maxWindow-1)/maxWindow))
	for i := range senders {
		if senders[i], err = t.dialSender(ctx, process.Broker, i, len(senders)); err != nil {
			return acked, err
		}
		defer senders[i].close()
	}
	if err := m.countBroker(ctx, conn, -1); err != nil {
		return acked, err
	}
	defer t.showWriting()()
	peakMemory := process.WatchMemory()
	began := time.Now()
	group, sending := errgroup.WithContext(ctx)
	for _, s := range senders {
		group.Go(func() error { return s.run(sending, began) })
	}
	err = group.Wait()
	// Asking for a queue's end has all that was acknowledged synced, in every flush mode.
	for id := 0; id < queues && err == nil; id++ {
		_, err = conn.Offset(ctx, client.Queue{Topic: topicName, ID: id}.Request(remoting.GetMaxOffset))
	}
	m.elapsed, m.peakMemory = time.Since(began), peakMemory()
	if err != nil {
		return acked, err
	}
	for _, s := range senders {
		acked.merge(s.acked)
		m.latency.Merge(s.latency.Histogram)
	}
	m.messages = acked.count
	return acked, m.countBroker(ctx, conn, +1)
}

// countBroker adds the broker's totals to m, or with a sign of -1 subtracts them.
func (m *measurement) countBroker(ctx context.Context, conn *client.Conn, sign int64) error {
	info, err := conn.RuntimeInfo(ctx)
	if err != nil {
		return err
	}
	syncs, syncsErr := strconv.ParseInt(info["uringmqSyncs"], 10, 64)
	written, writtenErr := strconv.ParseInt(info["uringmqBytesWritten"], 10, 64)
	if err := errors.Join(syncsErr, writtenErr); err != nil {
		return fmt.Errorf("the broker's figures: %w", err)
	}
	m.backend, m.syncs, m.diskBytes = info["uringmqBackend"], m.syncs+sign*syncs, m.diskBytes+sign*written
	return nil
}
