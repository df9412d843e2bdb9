package store

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// roundInterval is how often the background goroutines look for work without
// being woken, and how long they sleep after a failure.
const roundInterval = time.Second

// core is what every part of a store shares. Only closed and extended change after Open.
type core struct {
	log *segment.Log
	// pipeline is nil until recovery has replayed the log.
	pipeline *flush.Pipeline
	disk     *disk.Disk
	dir      string
	logger   *slog.Logger
	options  Options
	// background ends when the store starts to close.
	background context.Context

	// Every call that needs the disk read-locks one of the gates, so that Close can wait for them.
	gates  [gateCount]gate
	closed bool
	// extended repeats the manifest's feature bit.
	extended atomic.Bool
}

// enter admits a call that needs the disk. If it succeeds, the caller must call leave.
func (c *core) enter() error { return c.enterBy(&c.gates[0]) }

func (c *core) leave() { c.gates[0].RUnlock() }

// enterBy is enter for a caller that read-unlocks the gate itself.
func (c *core) enterBy(g *gate) error {
	g.RLock()
	if c.closed {
		g.RUnlock()
		return ErrClosed
	}
	return nil
}

func (c *core) hasPeers() bool { return c.options.Peers != nil }

// syncAll returns once all that was submitted before it is committed.
func (c *core) syncAll(ctx context.Context) error { return c.pipeline.Sync(ctx, c.pipeline.Reserved()) }

// readableEnd makes all that is acknowledged readable, and returns the log offset at which it ends.
func (c *core) readableEnd(ctx context.Context) (int64, error) {
	if !c.options.Flush.Durable() {
		// A store that has stopped writing still serves what is durable.
		if err := c.syncAll(ctx); err != nil && !errors.Is(err, ErrFailed) {
			return 0, err
		}
	}
	return c.pipeline.Committer.Committed(), nil
}

// withLock runs an append under a lock that the retention loop may need before it can prepare
// the next segment. To avoid that deadlock, it waits for segments without the lock, and then tries again.
func (c *core) withLock(ctx context.Context, lock *wait.SlowLock, tryAppend func() error) error {
	for {
		if err := lock.LockContext(ctx); err != nil {
			return err
		}
		err := tryAppend()
		lock.Unlock()
		noRoom, ok := errors.AsType[*flush.NoRoomError](err)
		if !ok {
			return err
		}
		if err := c.log.Allocator.AwaitLimit(ctx, noRoom.Limit); err != nil {
			return err
		}
	}
}

// sleep waits for wake or for the end of pause, and reports whether the store is still open.
func (c *core) sleep(wake <-chan struct{}, pause time.Duration) bool {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-wake:
	case <-timer.C:
	case <-c.background.Done():
	}
	return c.background.Err() == nil
}

// A job is background work that is tried again and again. It logs when it starts to fail, and when it works again.
type job struct {
	core    *core
	name    string
	failing bool
}

func (c *core) job(name string) *job { return &job{core: c, name: name} }

// report takes the outcome of one try. One that Close has cut short does not count.
func (j *job) report(err error) {
	switch {
	case j.core.background.Err() != nil:
		return
	case err != nil && !j.failing:
		j.core.logger.Error("cannot "+j.name+"; trying again every second", "error", err)
	case err == nil && j.failing:
		j.core.logger.Info("can " + j.name + " again")
	}
	j.failing = err != nil
}

// errFound ends a scan of the log early.
var errFound = errors.New("found")

// A visitor is a segment.Visitor made of functions. Damage may be nil.
type visitor struct {
	frame  func(offset int64, f segment.Frame) error
	damage func(r segment.Range, remains []byte)
}

func (v visitor) Frame(offset int64, f segment.Frame) error { return v.frame(offset, f) }

func (v visitor) Damage(d segment.Damage, offset int64, remains []byte) {
	if v.damage != nil {
		v.damage(segment.Range{From: offset, To: offset + d.Length}, remains)
	}
}
