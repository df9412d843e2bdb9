package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/uring"
)

// Backend is a way of doing the log's I/O. All give the same guarantees.
type Backend string

// The backends.
const (
	// Auto takes the first of Backends that the host allows.
	Auto Backend = "auto"
	// Uring is O_DIRECT through io_uring.
	Uring Backend = "uring"
	// DirectCalls is O_DIRECT through plain system calls.
	DirectCalls Backend = "direct"
	// PageCache is plain system calls through the page cache.
	PageCache Backend = "pagecache"
)

// Backends lists the real backends, best first.
var Backends = []Backend{Uring, DirectCalls, PageCache}

// ParseBackend reads a backend's name, in any letter case.
func ParseBackend(name string) (Backend, error) {
	return choice.Parse("I/O backend", name, append([]Backend{Auto}, Backends...)...)
}

var errNoDirectIO = errors.New("the file system does not support O_DIRECT in 4 KiB blocks; use ext4 or XFS")

// Open returns the real disk that holds the existing directory dir. If Auto
// had to fall back, fallback gives the cause and its remedy. A backend that
// is asked for by name never falls back: if it is unavailable, Open fails.
func Open(dir string, want Backend) (d *Disk, fallback string, err error) {
	backend := want
	if want == Auto {
		backend = Uring
	}
	if backend != PageCache {
		err = probeDirect(dir)
		if want == Auto && errors.Is(err, errNoDirectIO) {
			backend, fallback = PageCache, err.Error()
		} else if err != nil {
			return nil, "", fmt.Errorf("I/O backend %s in %s: %w", want, dir, err)
		}
	}
	d, err = New(osFS{backend}, backend)
	if want == Auto && errors.Is(err, uring.ErrUnavailable) {
		fallback = err.Error()
		d, err = New(osFS{DirectCalls}, DirectCalls)
	}
	if err != nil {
		return nil, "", fmt.Errorf("I/O backend %s: %w", want, err)
	}
	return d, fallback, nil
}

// probeDirect finds out whether dir allows O_DIRECT. It prefers a file that exists, so that it works on a full disk.
func probeDirect(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			if err := probeFile(filepath.Join(dir, entry.Name())); err == nil || errors.Is(err, errNoDirectIO) {
				return err
			}
		}
	}
	probe, err := os.CreateTemp(dir, ".probe-*")
	if err != nil {
		return err
	}
	return errors.Join(probeFile(probe.Name()), probe.Close(), os.Remove(probe.Name()))
}

func probeFile(path string) error {
	f, err := osFS{DirectCalls}.open(path, Direct)
	if errors.Is(err, unix.EINVAL) {
		return errNoDirectIO
	} else if err != nil {
		return err
	}
	// Since Linux 6.1 a file system reports its alignment. Zero means that it would quietly use the page cache.
	var stat unix.Statx_t
	if unix.Statx(f.fd, "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &stat) == nil && stat.Mask&unix.STATX_DIOALIGN != 0 {
		if stat.Dio_offset_align == 0 || max(stat.Dio_offset_align, stat.Dio_mem_align) > BlockSize {
			err = errNoDirectIO
		}
	}
	return errors.Join(err, f.Close())
}
