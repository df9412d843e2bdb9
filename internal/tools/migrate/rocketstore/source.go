package rocketstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/segment"
)

// A source is a stopped RocketMQ store. While it is open, no broker can start on it.
type source struct {
	root string
	// dirs are all that it has files in.
	dirs []string
	lock *os.File
	*config
	log    *fileSet
	queues map[string]map[int]*queue
}

func openSource(root string, logDirs []string) (_ *source, err error) {
	s := &source{root: root}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if err := s.lockShared(); err != nil {
		return nil, err
	}
	if err := s.checkKind(); err != nil {
		return nil, err
	}
	if s.config, err = readConfig(root); err != nil {
		return nil, err
	} else if s.topics.Table == nil {
		return nil, fmt.Errorf("%s is not a RocketMQ store: it has no topics in config/topics.json; give the broker's storePathRootDir", root)
	}
	if len(logDirs) == 0 {
		logDirs = []string{filepath.Join(root, "commitlog")}
	}
	s.dirs = append([]string{root}, logDirs...)
	if s.log, err = openFileSet(logDirs...); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: give the broker's storePathCommitLog with --commitlog", err)
	} else if err != nil {
		return nil, err
	}
	start, end := s.log.bounds()
	if s.queues, err = openQueues(root, start); err != nil {
		return nil, err
	}
	for _, queues := range s.queues {
		for _, q := range queues {
			if end == 0 && q.end > 0 {
				return nil, fmt.Errorf("%s has no segments, though the queues have had messages: give the broker's storePathCommitLog with --commitlog", strings.Join(logDirs, ","))
			}
		}
	}
	return s, nil
}

// lockShared shares the byte that a running broker locks. A copy of a store may lack the file.
func (s *source) lockShared() (err error) {
	if _, err := os.Stat(s.root); err != nil {
		return err
	}
	if s.lock, err = os.Open(filepath.Join(s.root, "lock")); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	err = unix.FcntlFlock(s.lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Len: 1})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return fmt.Errorf("a broker is running on %s: stop it first", s.root)
	} else if err != nil {
		return &fs.PathError{Op: "lock", Path: s.lock.Name(), Err: err}
	}
	return nil
}

func (s *source) close() {
	if s.lock != nil {
		_ = s.lock.Close() // it was only read
	}
}

func (s *source) has(name string) bool {
	_, err := os.Stat(filepath.Join(s.root, name))
	return err == nil
}

// checkKind rejects the kinds of store that an import would misread.
func (s *source) checkKind() error {
	entries, err := os.ReadDir(s.root)
	switch {
	case err != nil:
		return err
	case s.has(segment.ManifestName):
		return fmt.Errorf("%s is uringmq's store already: serve it, or copy it with `uringmq backup`", s.root)
	case slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), "dledger-") }):
		return fmt.Errorf("%s has a DLedger log, which cannot be imported: let consumers drain that broker instead", s.root)
	case slices.ContainsFunc([]string{"config/topics", "config/subscriptionGroups", "config/consumerOffsets", "config/rdb", "config/metadata"}, s.has):
		return fmt.Errorf("%s keeps its topics, groups and offsets in RocksDB, which cannot be imported", s.root)
	case s.has("consumequeue/CURRENT") || s.has("consumequeue_r/CURRENT"):
		return fmt.Errorf("%s keeps its queues in RocksDB, which cannot be imported", s.root)
	case s.has("abort"):
		return fmt.Errorf("%s has an abort file, so its broker is running elsewhere or did not stop cleanly: start the broker to let it recover, and stop it with SIGTERM", s.root)
	}
	return nil
}
