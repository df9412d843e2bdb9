// Package runfile keeps the files of the key index and of the timer index.
//
// Both indexes gather entries in memory and write each full run once, as an
// immutable file. A run covers one range of the log, and its file is named after
// the first log offset of that range. A file that is missing, short, unreadable
// or fails a checksum is damaged, and its index rebuilds it from that range.
package runfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// maxRebuilds is how often Retry rebuilds one file before it gives up.
const maxRebuilds = 8

// ErrChecksum is what a reader returns to Dir.Read for bytes that are wrong.
var ErrChecksum = errors.New("the file fails its checksum")

// A DamagedError names a file that has to be rebuilt from the log.
type DamagedError struct {
	Path string
	// FirstOffset and LastOffset are the log offsets of the run's first and last record.
	FirstOffset, LastOffset int64
}

func (e *DamagedError) Error() string { return e.Path + " is damaged" }

// A Dir is the directory of one index.
type Dir struct {
	fs   disk.FS
	path string
}

// NewDir touches no file.
func NewDir(fs disk.FS, path string) Dir { return Dir{fs, path} }

// Make creates the directory if it is missing.
func (d Dir) Make() error { return d.fs.MkdirAll(d.path) }

// Path returns the file of the run that starts at a log offset.
func (d Dir) Path(firstOffset int64) string {
	return filepath.Join(d.path, disk.NumberedName(firstOffset))
}

// Write durably creates or replaces a run's file.
func (d Dir) Write(firstOffset int64, image []byte) error {
	if err := d.Make(); err != nil {
		return err
	}
	return disk.ReplaceWith(d.fs, d.Path(firstOffset), image)
}

// Read opens a run's file for the length of one call. It turns every sign of damage into a *DamagedError.
func (d Dir) Read(firstOffset, lastOffset int64, read func(io.ReaderAt) error) error {
	path := d.Path(firstOffset)
	err := disk.With(d.fs, path, 0, func(f disk.File) error { return read(f) })
	if errors.Is(err, ErrChecksum) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, syscall.EIO) {
		return &DamagedError{path, firstOffset, lastOffset}
	}
	return err
}

// Remove deletes files. It pauses to let commits through, until hurry returns true.
func (d Dir) Remove(paths []string, hurry func() bool) error {
	return disk.RemoveThrottled(d.fs, paths, hurry)
}

// RemoveUnknown deletes every file but those of the known runs, and returns the known runs that have no file.
func (d Dir) RemoveUnknown(known []int64, hurry func() bool) (missing map[int64]bool, err error) {
	missing = map[int64]bool{}
	for _, firstOffset := range known {
		missing[firstOffset] = true
	}
	names, err := d.fs.List(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	var unknown []string
	for _, name := range names {
		if firstOffset, ok := disk.ParseNumberedName(name); ok && missing[firstOffset] {
			delete(missing, firstOffset)
		} else {
			unknown = append(unknown, filepath.Join(d.path, name))
		}
	}
	return missing, errors.Join(err, d.Remove(unknown, hurry))
}

// Retry repeats a read of an index until it has rebuilt every damaged file in its way.
func Retry(read func() error, rebuild func(*DamagedError) error) error {
	rebuilds := map[int64]int{}
	for {
		err := read()
		damaged, ok := errors.AsType[*DamagedError](err)
		if !ok || rebuilds[damaged.FirstOffset] == maxRebuilds {
			return err
		}
		rebuilds[damaged.FirstOffset]++
		if err := rebuild(damaged); err != nil {
			return fmt.Errorf("rebuild %s: %w", damaged.Path, err)
		}
	}
}
