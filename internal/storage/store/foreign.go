package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// CheckDir rejects a directory that must not be opened as a store, before anything in it is touched.
func CheckDir(dir string) error {
	if job, err := os.ReadFile(filepath.Join(dir, unfinishedName)); err == nil {
		return fmt.Errorf("%w: it holds the start of %s, which is still running or was interrupted: let it finish, or run it again", segment.ErrIncompatible, describeJob(job))
	}
	if isRocketMQs(dir) {
		return fmt.Errorf("%w: this is Apache RocketMQ's store, whose format differs: copy it with `uringmq import --from %s --dir NEW_DIRECTORY`", segment.ErrIncompatible, dir)
	}
	return nil
}

// isRocketMQs cannot go by the log alone, which RocketMQ may keep elsewhere. Its
// queues, index and checkpoint have the names of ours, and an Open would replace them.
func isRocketMQs(dir string) bool {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	if has(segment.ManifestName) {
		return false
	}
	return slices.ContainsFunc([]string{"config/topics.json", "config/consumerOffset.json", "config/delayOffset.json", "timerwheel", "abort"}, has) ||
		has("lock") && has(checkpointName) || startsWithRecord(filepath.Join(dir, segment.DirName))
}

func startsWithRecord(logDir string) bool {
	entries, _ := os.ReadDir(logDir) // what cannot be read is for Open to report
	i := slices.IndexFunc(entries, func(e os.DirEntry) bool {
		_, numbered := disk.ParseNumberedName(e.Name())
		return numbered
	})
	if i < 0 {
		return false
	}
	f, err := os.Open(filepath.Join(logDir, entries[i].Name()))
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	first := make([]byte, record.MaxBodySize+2*record.MaxPropertiesSize)
	n, _ := f.ReadAt(first, 0)
	_, _, err = record.Parse(first[:n])
	return err == nil
}
