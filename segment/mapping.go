package segment

import (
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A mapped segment is read in windows, once for all the readers of a backlog.
const (
	// windowSize lets the page cache hold a window as one huge page, which takes a fortieth of the CPU time of small ones.
	windowSize   = disk.HugePageSize
	windowsAhead = 3
	// readAheadLife is how long a window that was read ahead is assumed to stay in the page cache.
	readAheadLife = 10 * time.Second
	// maxLoaders bounds the windows that are being read at once.
	maxLoaders = 61
)

// A loader reads one window at a time, so that the other readers of that window wait for it and not for the disk.
type loader struct {
	lock wait.SlowLock
	// readingAhead says that a goroutine has been started for it.
	readingAhead atomic.Bool
}

func (r *Reader) loaderOf(f *file, w mapped.Window) *loader {
	return &r.loaders[(f.start+int64(w.Offset))/windowSize%maxLoaders]
}

// fillMapped takes frames that lie close together, or a single one, which it finds only if it is in memory.
// It leaves the slots empty if the mapping fails. The direct read that follows reports the cause.
func (r *Reader) fillMapped(f *file, run []Slot, lease *Lease) (found int, err error) {
	dense := len(run) > 1
	mapping := r.lend(f, dense && !lease.NoWait, lease)
	if mapping == nil {
		return 0, nil
	}
	at, end := int(run[0].Offset-f.start), int(run[len(run)-1].end()-f.start)
	for at < end {
		w := mapping.Window(at, int(f.span()))
		at = w.End()
		if w.InMemory() {
			continue
		}
		if !dense || lease.NoWait {
			return 0, nil
		}
		if err := r.throttleOf(lease).admit(lease); err != nil {
			return 0, err
		}
		if r.loadWindow(f, mapping, w, r.throttleOf(lease)) != nil {
			return 0, nil
		}
	}
	if dense {
		r.readAhead(f, mapping, at, r.throttleOf(lease))
	}
	for i := range run {
		s := &run[i]
		s.Frame = mapping.Bytes()[s.Offset-f.start:][:s.Size:s.Size]
	}
	return r.verify(run), nil
}

func (r *Reader) isInPageCache(f *file, offset int64, lease *Lease) bool {
	mapping := r.lend(f, !lease.NoWait, lease)
	return mapping != nil && mapping.Window(int(offset-f.start), int(f.span())).InMemory()
}

// lend returns the mapping of f, which lasts as long as the lease, or nil.
func (r *Reader) lend(f *file, mayMap bool, lease *Lease) (mapping *mapped.File) {
	if !f.acquire() {
		return nil
	}
	if mayMap {
		mapping, _ = r.mappings.Acquire(f.path, int(f.span()))
	} else {
		mapping = r.mappings.TryAcquire(f.path)
	}
	if mapping == nil {
		f.release()
		return nil
	}
	lease.mappings = append(lease.mappings, leasedMapping{f, mapping})
	if mayMap && f.expired.Load() { // Expire may have run before the mapping was cached
		r.mappings.Forget(f.path)
		return nil
	}
	return mapping
}

// readAhead starts to load one of the windows from a position on, if one needs it and the throttle has room.
func (r *Reader) readAhead(f *file, mapping *mapped.File, from int, throttle *throttle) {
	size := int(f.span())
	for at := from; at < min(from+windowsAhead*windowSize, size); at += windowSize {
		w := mapping.Window(at, size)
		l := r.loaderOf(f, w)
		if l.readingAhead.Load() || w.SeenWithin(readAheadLife) {
			continue
		}
		if r.prefersCache(f, f.start+int64(w.Offset), throttle) || throttle.debt() > 0 || !l.readingAhead.CompareAndSwap(false, true) {
			return
		}
		f.users.Add(1)
		mapping.Retain()
		r.readAheads.Go(func() {
			_ = r.loadWindow(f, mapping, w, throttle) // whoever needs these bytes meets the error again
			l.readingAhead.Store(false)
			leasedMapping{f, mapping}.release()
		})
		return
	}
}

// loadWindow reads a window from the device, unless it is in memory by the time that its turn comes.
func (r *Reader) loadWindow(f *file, mapping *mapped.File, w mapped.Window, throttle *throttle) error {
	l := r.loaderOf(f, w)
	l.lock.Lock()
	defer l.lock.Unlock()
	if w.InMemory() {
		return nil
	}
	piece := throttle.pieceSize()
	for at := w.Offset; at < w.End(); at += piece {
		length := min(piece, w.End()-at)
		err := throttle.read(length, func() error {
			if piece == windowSize {
				// This fault reads a huge page, if the kernel has those for files. The rest then finds nothing to do.
				if err := mapping.Prefault(at, 1); err != nil || mapping.Resident(at, length) {
					return err
				}
			}
			mapping.ReadAhead(at, length)
			return mapping.Prefault(at, length)
		})
		if err != nil {
			return err
		}
	}
	return w.Load()
}
