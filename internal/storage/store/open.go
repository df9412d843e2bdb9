package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// Open opens the store in dir, or makes one, and recovers it.
func Open(dir string, options Options) (*Store, error) {
	s, err := open(context.Background(), dir, options, serving, nil)
	if err != nil {
		return nil, err
	}
	s.workers.Go(s.retention.run)
	s.workers.Go(s.checkpointer.run)
	if s.hasPeers() {
		s.workers.Go(s.repairer.run)
	}
	if s.options.ScrubRate > 0 {
		s.workers.Go(scrubber{s.core, s.damage}.run)
	}
	return s, nil
}

// Rebuild makes all derived structures anew from the log, and the manifest too if it is
// lost. It adds no segment and expires none.
func Rebuild(ctx context.Context, dir string, options Options, progress Progress) (Recovery, error) {
	s, err := open(ctx, dir, options, rebuilding, progress)
	if err != nil {
		return Recovery{}, err
	}
	// Close only logs a failed checkpoint, but here the checkpoint is the whole point.
	err = s.checkpointer.round(true)
	return s.recovery, errors.Join(err, s.Close())
}

// A purpose is what a store is opened for.
type purpose int

const (
	// serving makes the store if there is none.
	serving purpose = iota
	rebuilding
	// inspecting changes nothing.
	inspecting
)

func open(ctx context.Context, dir string, options Options, mode purpose, progress Progress) (*Store, error) {
	began := time.Now()
	s, err := attach(ctx, dir, options, mode)
	if err != nil {
		return nil, err
	}
	logger := s.logger.With("backend", s.disk.Backend(), "flush", s.options.Flush, "dir", dir)
	if s.fallback == "" {
		logger.Info("opening the store")
	} else {
		logger.Warn("opening the store on a fallback backend", "cause", s.fallback)
	}
	if err := (recoverer{s, mode, progress}).run(); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), s.release())
	}
	r := &s.recovery
	r.Duration = time.Since(began)
	if r.ReplayedBytes > 0 || r.Torn > 0 {
		s.logger.Info("recovered", "replayed_bytes", r.ReplayedBytes, "torn_bytes", r.Torn, "rebuilt", r.Rebuilt, "took", r.Duration)
	}
	return s, nil
}

// attach returns a store whose directory is locked and whose log is open, but not replayed. The caller must release it.
func attach(ctx context.Context, dir string, options Options, mode purpose) (*Store, error) {
	options, err := options.complete()
	if err != nil {
		return nil, err
	}
	s := &Store{core: &core{dir: dir, options: options, logger: options.Logger}}
	s.background, s.stop = context.WithCancel(ctx)
	s.files = &SideFiles{s.core}
	s.damage = newDamageTracker(s.core, s.files)
	if err = s.openDisk(mode); err == nil {
		err = openLog(s.core, s.damage, mode)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), s.release())
	}
	assemble(s)
	return s, nil
}

// assemble makes the parts, and gives each the others that it uses.
func assemble(s *Store) {
	c := s.core
	s.clock = new(storeClock)
	d := newDerivedSet(s)
	s.derived = d
	agreement := &agreement{core: c}
	s.checkpointer = &checkpointer{core: c, derived: d, damage: s.damage, agreement: agreement, job: c.job("write the queue, index and checkpoint files")}
	s.appender = &appender{core: c, clock: s.clock, pending: d.pending, checkpointer: s.checkpointer}
	s.reader = &Reader{core: c, damage: s.damage, catalog: d.catalog, queues: d.queues, keys: d.keys, timers: d.timers}
	s.catalog = &Catalog{core: c, table: d.catalog, appender: s.appender}
	s.leases = &Leases{core: c, damage: s.damage, table: d.leases, catalog: d.catalog, appender: s.appender}
	s.snapshotter = &snapshotter{core: c, catalog: s.catalog, leases: s.leases, times: d.times}
	pending := &pendingMover{core: c, damage: s.damage, catalog: d.catalog, clock: s.clock, appender: s.appender, reader: s.reader}
	s.timers = &Timers{pendingMover: pending, table: d.timers}
	s.transactions = &Transactions{pendingMover: pending, table: d.halves, state: s.catalog}
	s.retention = &retention{
		core: c, damage: s.damage, clock: s.clock, derived: d, checkpointer: s.checkpointer, agreement: agreement,
		catalog: s.catalog, snapshotter: s.snapshotter, timers: s.timers, transactions: s.transactions,
	}
	s.replicator = &Replicator{
		core: c, damage: s.damage, epochs: d.epochs, queues: d.queues,
		checkpointer: s.checkpointer, agreement: agreement, snapshotter: s.snapshotter,
	}
	s.repairer = &Repairer{core: c, damage: s.damage, catalog: d.catalog, replicator: s.replicator, stale: make(chan struct{})}
}

func (s *Store) openDisk(mode purpose) (err error) {
	s.disk = s.options.Disk
	if s.disk == nil {
		if err = CheckDir(s.dir); err == nil && mode == serving {
			err = disk.MakeDurableDir(s.dir, dirMode)
		}
		if err != nil {
			return err
		}
		if s.options.Space == nil {
			s.options.Space = func() disk.Space { return disk.SpaceOf(LogDir(s.dir)) }
		}
		if s.disk, s.fallback, err = disk.Open(dirOnLogDisk(s.dir), s.options.IO); err != nil {
			return err
		}
	}
	s.dirLock, err = s.disk.Lock(s.dir)
	return err
}

func openLog(c *core, damage *damageTracker, mode purpose) (err error) {
	if mode == rebuilding {
		restored, err := segment.RestoreManifest(c.background, c.disk, c.dir)
		if err != nil {
			return err
		} else if restored {
			c.logger.Warn("made the manifest anew from the segments")
		}
	}
	if c.log, err = segment.Open(c.disk, c.dir, c.options.SegmentSize, mode == serving); err != nil {
		return err
	}
	if r := c.options.Realign; r != nil {
		if err := r.perform(c, damage); err != nil {
			return err
		}
		c.log.Close()
		if c.log, err = segment.Open(c.disk, c.dir, c.options.SegmentSize, false); err != nil {
			return err
		}
	}
	c.extended.Store(c.log.Manifest.IsExtended())
	c.log.SearchToLimit, c.log.Compression = mode != serving, c.options.Compression
	if err := c.log.Reader.SetCacheSize(c.options.readCacheSize()); err != nil {
		return err
	}
	c.log.Reader.SetColdRate(c.options.ColdReadRate)
	return nil
}

// dirMode is that of a store's directory, and of the parents that are made for it.
const dirMode = 0o750

// LogDir is the folder of the log of the store in dir. It may be a link to another disk.
func LogDir(dir string) string { return filepath.Join(dir, segment.DirName) }

// dirOnLogDisk returns the directory in which to choose the I/O backend, since only the log uses O_DIRECT.
// It prefers dir, where the probe finds the manifest and need not make a file.
func dirOnLogDisk(dir string) string {
	var own, log unix.Stat_t
	if unix.Stat(dir, &own) == nil && unix.Stat(LogDir(dir), &log) == nil && own.Dev != log.Dev {
		return LogDir(dir)
	}
	return dir
}
