package benchmarks

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/segment"
)

const (
	// crashAfter is how long a broker is under load before it is crashed, at least.
	crashAfter = 300 * time.Millisecond
	// The simulated device is in memory, which bounds what it takes.
	simulatedBytes, simulatedSegmentSize = 256 << 20, 32 << 20
	// simulatedLatency gives a cut writes in flight to tear.
	simulatedLatency = 500 * time.Microsecond
)

// beginAnswering waits for a first answer, so that a slow host is not crashed with nothing to lose.
func (t *trial) beginAnswering(ctx context.Context, start func(context.Context) (*subject, error)) error {
	if err := t.begin(ctx, start); err != nil {
		return err
	}
	_, err := t.generator.Send(ctx, t.subject, load.Limits{Duration: maxDuration, Messages: 1, LeaveUnsynced: true})
	return err
}

// sendUntilCrash runs crash once due is closed, or early if the messages run out.
func (t *trial) sendUntilCrash(ctx context.Context, messages int64, due <-chan struct{}, crash func(stopLoad func())) (early bool, err error) {
	sending, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	ended := make(chan error, 1)
	go func() {
		_, err := t.generator.Send(sending, t.subject, load.Limits{Duration: maxDuration, Messages: messages, LeaveUnsynced: true})
		ended <- err
	}()
	select {
	case err := <-ended:
		crash(stopLoad)
		return true, err
	case <-due:
		crash(stopLoad)
		if err := <-ended; ctx.Err() != nil { // any other error is the crash itself
			return false, err
		}
		return false, nil
	}
}

// countLoss starts the crashed subject again, and reads back.
func (t *trial) countLoss(ctx context.Context, start func(context.Context) (*subject, error), early bool) (loss report.Loss, err error) {
	_ = t.end() // it has crashed
	if t.subject, err = start(ctx); err == nil {
		loss.Acknowledged, loss.Early = t.generator.Acknowledged(), early
		loss.Lost, err = t.generator.ReadBack(ctx, t.subject, false, t.showReading)
	}
	return loss, err
}

// kill gives a real broker, on the real disk, a kill -9 under load.
func (t *trial) kill(ctx context.Context) (loss report.Loss, err error) {
	defer func() { err = errors.Join(err, t.end()) }()
	var process *child.Process
	err = t.beginAnswering(ctx, func(ctx context.Context) (s *subject, err error) {
		s, process, err = t.startBroker(ctx)
		return s, err
	})
	if err != nil {
		return loss, err
	}
	due, cancel := context.WithTimeout(ctx, crashAfter)
	defer cancel()
	early, err := t.sendUntilCrash(ctx, t.maxMessages, due.Done(), func(func()) { process.Kill() })
	if err != nil {
		return loss, err
	}
	return t.countLoss(ctx, t.start, early)
}

// cutPower runs the broker in this process on a simulated device, which loses
// all that was not synced. The cut comes at the worst moment: as a sync begins.
func (t *trial) cutPower(ctx context.Context) (loss report.Loss, err error) {
	defer func() { err = errors.Join(err, t.end()) }()
	device := simdisk.New(t.Seed)
	start := func(ctx context.Context) (*subject, error) { return t.startOn(ctx, device) }
	if err := t.beginAnswering(ctx, start); err != nil {
		return loss, err
	}
	began, due, cut := time.Now(), make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(due) })
	device.SetFaults(simdisk.Faults{Latency: simulatedLatency, Hook: func(call simdisk.Call) error {
		_, numbered := disk.ParseNumberedName(filepath.Base(call.Path))
		syncs := call.Op == "sync" || call.Op == "write" && t.Flush.Durable()
		if syncs && numbered && filepath.Base(filepath.Dir(call.Path)) == segment.DirName && time.Since(began) >= crashAfter {
			announce()
			<-cut
		}
		return nil
	}})
	early, err := t.sendUntilCrash(ctx, simulatedBytes/t.storedSize, due, func(stopLoad func()) {
		// Working out what survives takes a while, in which a broker could go on filling its buffer.
		stopLoad()
		device.WorstPowerCut()
		device.SetFaults(simdisk.Faults{})
		close(cut)
	})
	if err != nil {
		return loss, err
	}
	return t.countLoss(ctx, start, early)
}

func (t *trial) startOn(ctx context.Context, device *simdisk.Device) (*subject, error) {
	config, ready, ended := node.OnFreePorts("/", t.options()), make(chan node.Addresses, 1), make(chan error, 1)
	config.Ready = func(at node.Addresses) { ready <- at }
	config.Store.Disk, config.Store.SegmentSize = device.Boot().Disk(), simulatedSegmentSize
	serving, stop := context.WithCancel(ctx)
	go func() { ended <- node.Run(serving, config) }()
	select {
	case at := <-ready:
		return t.brokerAt(ctx, at.Broker.String(), topicName, func() error {
			stop()
			return <-ended
		})
	case err := <-ended:
		stop()
		return nil, cmp.Or(err, ctx.Err())
	}
}
