package benchmarks

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/report"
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
	// simulatedLatency keeps writes in flight, so that a power cut can tear them.
	simulatedLatency = 500 * time.Microsecond
)

// A crashTest crashes a subject under load, starts it again and counts what it lost.
type crashTest struct {
	trial *trial
	// start starts the subject, before the crash and after it.
	start func(context.Context) (*subject, error)
}

// begin waits for a first acknowledgement, so that a slow host is not crashed with nothing to lose.
func (c crashTest) begin(ctx context.Context) error {
	t := c.trial
	if err := t.begin(ctx, c.start); err != nil {
		return err
	}
	_, err := t.generator.Send(ctx, t.subject, load.Limits{Duration: maxDuration, Messages: 1, LeaveUnsynced: true})
	return err
}

// sendUntilCrash runs crash once due is closed, or early if the messages run out.
func (c crashTest) sendUntilCrash(ctx context.Context, messages int64, due <-chan struct{}, crash func(stopLoad func())) (early bool, err error) {
	sending, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	ended := make(chan error, 1)
	go func() {
		_, err := c.trial.generator.Send(sending, c.trial.subject, load.Limits{Duration: maxDuration, Messages: messages, Rate: c.trial.Rate, LeaveUnsynced: true})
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
func (c crashTest) countLoss(ctx context.Context, early bool) (loss report.Loss, err error) {
	t := c.trial
	_ = t.end() // it has crashed
	if t.subject, err = c.start(ctx); err == nil {
		loss.Acknowledged, loss.Early = t.generator.Acknowledged(), early
		loss.Lost, err = t.generator.ReadBack(ctx, t.subject, false, t.progress.showReading)
	}
	return loss, err
}

// killUnderLoad gives a real broker, on the real disk, a kill -9.
func killUnderLoad(ctx context.Context, t *trial) (loss report.Loss, err error) {
	defer func() { err = errors.Join(err, t.end()) }()
	var process *child.Process
	test := crashTest{t, func(ctx context.Context) (s *subject, err error) {
		s, process, err = t.launcher().startBroker(ctx)
		return s, err
	}}
	if err := test.begin(ctx); err != nil {
		return loss, err
	}
	due, cancel := context.WithTimeout(ctx, crashAfter)
	defer cancel()
	early, err := test.sendUntilCrash(ctx, t.maxMessages, due.Done(), func(func()) { process.Kill() })
	if err != nil {
		return loss, err
	}
	return test.countLoss(ctx, early)
}

// cutPowerUnderLoad runs the broker in this process on a simulated device, which loses
// all that was not synced. The cut comes at the worst moment: as a sync begins.
func cutPowerUnderLoad(ctx context.Context, t *trial) (loss report.Loss, err error) {
	defer func() { err = errors.Join(err, t.end()) }()
	device := simdisk.New(t.Seed)
	test := crashTest{t, func(ctx context.Context) (*subject, error) { return t.launcher().startOn(ctx, device) }}
	if err := test.begin(ctx); err != nil {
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
	early, err := test.sendUntilCrash(ctx, simulatedBytes/t.storedSize, due, func(stopLoad func()) {
		// Working out what survives takes a while, in which a broker could go on filling its buffer.
		stopLoad()
		device.WorstPowerCut()
		device.SetFaults(simdisk.Faults{})
		close(cut)
	})
	if err != nil {
		return loss, err
	}
	return test.countLoss(ctx, early)
}
