package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

// A log that is kept apart from its store has two links:
//
//	DIR/commitlog -> LOGDIR/segments   by which the store finds its log
//	LOGDIR/owner  -> DIR               which keeps a second store, or a copy of DIR, out of that log
//
// The segments have a folder of their own because LOGDIR may be a mount point, or hold other files.
const (
	segmentsName = "segments"
	ownerName    = "owner"
)

// linkLog makes the link to a new store's log, or checks that of an old one.
func (l Layout) linkLog(dryRun bool) error {
	logDir, err := filepath.Abs(l.LogDir)
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(l.Dir)
	if err != nil {
		return err
	}
	own, segments := store.LogDir(dir), filepath.Join(logDir, segmentsName)
	if err := cmp.Or(store.CheckDir(l.Dir), CheckDurable(logDir, l.AllowVolatile)); err != nil {
		return err
	}
	linked, isNew := linkedLog(dir), !exists(own) && !exists(filepath.Join(dir, segment.ManifestName))
	switch {
	case isSameFile(own, segments), isSameFile(own, logDir), linked == "" && isPartOf(logDir, dir):
		return nil
	case linked == segments:
		return errNotMounted(segments)
	case isOwnedByAnother(dir, segments):
		return errors.New("it holds the log of another store: give each broker its own")
	case hasSegments(segments) && isNew:
		return fmt.Errorf("it holds the log of another store, which has moved or is lost: give that one as --dir, or else make %s a link to %s and run `uringmq rebuild`", own, segments)
	case hasSegments(segments):
		return fmt.Errorf("it holds a log that this store does not link to: if that one is obsolete, as after a restore, move %s away", segments)
	case linked != "":
		return fmt.Errorf("the store's log is in %s: stop the broker, move that folder to %s, and point the link %s at it", linked, segments, own)
	case !isNew:
		return fmt.Errorf("the store was made with its log in %s: stop the broker, move that folder to %s, and put a link to it in its place", own, segments)
	case hasSegments(logDir):
		return errors.New("it holds the log of a RocketMQ broker: copy that store with `uringmq import`, or give another directory")
	case dryRun:
		return nil
	}
	if err := cmp.Or(disk.MakeDurableDir(dir, 0o700), link(own, segments)); err != nil {
		return err
	}
	return disk.SyncDir(dir)
}

// ClaimLog records that the store in dir owns the log that it links to, unless another store does.
// A copy of dir has the same link, and opening the copy would delete the segments that its manifest lacks.
func ClaimLog(dir string, dryRun bool) error {
	segments := linkedLog(dir)
	if filepath.Base(segments) != segmentsName {
		return nil
	}
	if !exists(segments) {
		return errNotMounted(segments)
	}
	owner := ownerLink(segments)
	if isOwnedByAnother(dir, segments) {
		other, _ := os.Readlink(owner) // it has just been followed
		return fmt.Errorf("the log in %s belongs to the store in %s: to copy a store, use `uringmq backup`", segments, other)
	}
	if dryRun || isSameFile(owner, dir) {
		return nil
	}
	if previous, err := os.Readlink(owner); err == nil && !isSameFile(store.LogDir(previous), segments) {
		_ = os.Remove(owner) // the store was moved; if this fails, so does Symlink
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.Symlink(dir, owner) // of two stores that start at once, one fails here
	}
	if err != nil {
		return fmt.Errorf("cannot take the log in %s: %w", segments, err)
	}
	return disk.SyncDir(filepath.Dir(owner))
}

// linkedLog returns the absolute path that the log's link in dir points at. It is "" for a folder, and for a new store.
func linkedLog(dir string) string {
	target, err := os.Readlink(store.LogDir(dir))
	if err != nil {
		return ""
	}
	if !filepath.IsAbs(target) {
		// A relative link starts from where dir really is. Neither call fails on a path that has just been followed.
		dir, _ = filepath.Abs(dir)
		dir, _ = filepath.EvalSymlinks(dir)
		return filepath.Join(dir, target)
	}
	return filepath.Clean(target)
}

func errNotMounted(segments string) error {
	return fmt.Errorf("%s is missing: is its disk mounted?", segments)
}

func ownerLink(segments string) string { return filepath.Join(filepath.Dir(segments), ownerName) }

// isOwnedByAnother reports whether the recorded owner is not dir, and still uses the log.
func isOwnedByAnother(dir, segments string) bool {
	owner := ownerLink(segments)
	return !isSameFile(owner, dir) && isSameFile(store.LogDir(owner), segments)
}

// isPartOf reports whether path is in dir and on the same file system. The store's own folder then does as well as path.
func isPartOf(path, dir string) bool {
	within, err := filepath.Rel(dir, path)
	if err != nil || !filepath.IsLocal(within) {
		return false
	}
	var inner, outer unix.Stat_t
	for path != dir && unix.Stat(path, &inner) != nil {
		path = filepath.Dir(path)
	}
	return path == dir || unix.Stat(dir, &outer) == nil && inner.Dev == outer.Dev
}

func hasSegments(dir string) bool {
	entries, _ := os.ReadDir(dir) // what cannot be read is for the store to report
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		_, numbered := disk.ParseNumberedName(entry.Name())
		return numbered
	})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
