package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// Recovery is what Open found and did.
type Recovery struct {
	segment.Tail
	// ReplayedBytes is the log that was read because no checkpoint covered it.
	ReplayedBytes int64
	// Rebuilt says that there was no usable checkpoint, so all views were made anew.
	Rebuilt bool
	// Damage lists the first of the damaged stretches that were stepped over.
	Damage   []segment.Damage
	Duration time.Duration
}

// Open opens the store in dir, or makes one, and recovers it.
func Open(dir string, options Options) (*Store, error) {
	s, err := open(context.Background(), dir, options, serving, nil)
	if err != nil {
		return nil, err
	}
	s.workers.Go(s.runKeeper)
	s.workers.Go(s.runFiler)
	if s.options.Peers != nil {
		s.workers.Go(s.runMender)
	}
	if s.options.ScrubRate > 0 {
		s.workers.Go(s.runScrubber)
	}
	return s, nil
}

// Rebuild makes all views anew from the log, and the manifest too if it is
// lost. It adds no segment and expires none.
func Rebuild(ctx context.Context, dir string, options Options, progress Progress) (Recovery, error) {
	s, err := open(ctx, dir, options, rebuilding, progress)
	if err != nil {
		return Recovery{}, err
	}
	// Here the views are the point, so a failure to write them is an error.
	err = s.file(true)
	return s.recovery, errors.Join(err, s.Close())
}

func open(ctx context.Context, dir string, options Options, mode purpose, progress Progress) (*Store, error) {
	began := time.Now()
	options, err := options.complete()
	if err != nil {
		return nil, err
	}
	s := newStore(ctx, dir, options)
	if err = s.attach(mode); err == nil {
		s.announce()
		err = s.recover(mode, progress)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), s.release())
	}
	r := &s.recovery
	if r.Duration = time.Since(began); r.ReplayedBytes > 0 || r.Torn > 0 {
		s.logger.Info("recovered", "replayed_bytes", r.ReplayedBytes, "torn_bytes", r.Torn, "rebuilt", r.Rebuilt, "took", r.Duration)
	}
	return s, nil
}

// A purpose is what a store is attached for.
type purpose int

const (
	serving purpose = iota // which makes the store if there is none
	rebuilding
	inspecting // which changes nothing
)

// attach locks the directory and opens the log.
func (s *Store) attach(mode purpose) (err error) {
	if s.disk = s.options.Disk; s.disk == nil {
		if err = CheckDir(s.dir); err == nil && mode == serving {
			err = makeDurableDir(s.dir)
		}
		if err != nil {
			return err
		}
		if s.options.Space == nil {
			s.options.Space = func() disk.Space { return disk.SpaceOf(s.dir) }
		}
		if s.disk, s.stepDown, err = disk.Open(s.dir, s.options.IO); err != nil {
			return err
		}
	}
	if s.lock, err = s.disk.Lock(s.dir); err != nil {
		return err
	}
	if mode == rebuilding {
		restored, err := segment.RestoreManifest(s.background, s.disk, s.dir)
		if err != nil {
			return err
		} else if restored {
			s.logger.Warn("made the manifest anew from the segments")
		}
	}
	if s.log, err = segment.Open(s.disk, s.dir, s.options.SegmentSize, mode == serving); err != nil {
		return err
	}
	if r := s.options.Reshape; r != nil {
		if err := s.reshape(r); err != nil {
			return err
		}
		s.log.Close()
		if s.log, err = segment.Open(s.disk, s.dir, s.options.SegmentSize, false); err != nil {
			return err
		}
	}
	s.log.SearchToLimit, s.log.Compression = mode != serving, s.options.Compression
	if err := s.log.CacheReads(s.options.readCacheSize()); err != nil {
		return err
	}
	s.log.LimitColdReads(s.options.ColdReadRate)
	id := s.log.StoreID()
	s.queues = queue.NewSet(s.disk, s.dir, s.options.QueueLimits, s.filer.wake)
	s.index = index.New(s.disk, s.dir, binary.BigEndian.Uint64(id[:])^uint64(s.log.Secrets().Seed), s.options.IndexRunKeys, s.filer.wake)
	s.agenda = timerindex.New(s.disk, s.dir, s.log.Secrets().Seed, s.options.AgendaRunTimers, s.filer.wake)
	return nil
}

func (s *Store) announce() {
	logger := s.logger.With("backend", s.disk.Backend(), "flush", s.options.Flush, "dir", s.dir)
	if s.stepDown == "" {
		logger.Info("opening the store")
	} else {
		logger.Warn("opening the store on a fallback backend", "cause", s.stepDown)
	}
}

// makeDurableDir syncs the parent of each directory that it makes: a power cut
// that took the store's own name would take every message with it.
func makeDurableDir(dir string) error {
	dir = filepath.Clean(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := makeDurableDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	f, err := os.Open(parent)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
