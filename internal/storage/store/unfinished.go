package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// unfinishedName marks a directory that an import or a backup is filling, and
// names the job. A directory cannot be renamed into place instead: it may be a mount point.
const unfinishedName = "UNFINISHED"

// ownNames are all that such a job makes, but for the marker and temporary files.
var ownNames = []string{segment.ManifestName, segment.DirName, segment.PatchDirName, queue.DirName, index.DirName, timerindex.DirName, checkpointName, followerOffsetsName}

func describeJob(marker []byte) string {
	if job := string(marker); job == importJob || job == backupJob {
		return "`uringmq " + job + "`"
	}
	return "an import or a backup"
}

// fillDir runs a job that makes a store in dir from what is in sources. Until it
// has succeeded, dir is marked, so that nothing opens it and the job can run again.
func fillDir(dir string, sources []string, job string, fill func() error) error {
	if err := checkApart(dir, sources); err != nil {
		return err
	}
	if err := disk.MakeDurableDir(dir, dirMode); err != nil {
		return err
	}
	marker, mode := filepath.Join(dir, unfinishedName), disk.Writable
	if _, err := os.Stat(marker); err != nil {
		mode = disk.Create
	}
	if _, err := leftoversIn(dir); err != nil {
		return err
	}
	d, _, err := disk.Open(dir, disk.PageCache)
	if err != nil {
		return err
	}
	return errors.Join(disk.With(d, marker, mode, func(f disk.File) error {
		if err := f.Lock(); err != nil {
			return err
		}
		// The job that held the lock may have finished meanwhile, and taken the marker away.
		if _, err := os.Stat(marker); err != nil {
			return fmt.Errorf("another job has just filled %s", dir)
		}
		if _, err := f.WriteAt([]byte(job), 0); err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), d.SyncDir(dir), removeLeftovers(dir)); err != nil {
			return err
		}
		if err := fill(); err != nil {
			return errors.Join(err, removeLeftovers(dir))
		}
		if err := d.SyncDir(dir); err != nil {
			return err
		}
		return errors.Join(d.RemoveAll(marker), d.SyncDir(dir))
	}), d.Close())
}

// leftoversIn lists what an unfinished job left in dir. Anything else there is an error.
func leftoversIn(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	marked := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == unfinishedName })
	for _, e := range entries {
		switch name := e.Name(); {
		case name == unfinishedName, name == "lost+found":
		case marked && (slices.Contains(ownNames, strings.TrimSuffix(name, disk.TempSuffix)) || strings.HasPrefix(name, ".probe-")):
			paths = append(paths, filepath.Join(dir, name))
		default:
			return nil, fmt.Errorf("%s is not empty: it holds %q; give a new or an empty directory", dir, name)
		}
	}
	return paths, err
}

func removeLeftovers(dir string) error {
	paths, err := leftoversIn(dir)
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// checkApart rejects a directory that is a source, or inside one, by whatever path.
func checkApart(dir string, sources []string) error {
	path, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		outer, err := os.Stat(path)
		for _, source := range sources {
			if info, sourceErr := os.Stat(source); err == nil && sourceErr == nil && os.SameFile(outer, info) {
				return fmt.Errorf("%s is within %s, which must not change: give a directory outside it", dir, source)
			}
		}
	}
	return nil
}
