package segment

import (
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
)

// A mapped segment is read ahead in windows, once for all the readers of a backlog.
const (
	readAheadWindow  = 2 << 20
	readAheadWindows = 4
	// readAheadSeconds is how long a window is assumed to stay in the page cache.
	readAheadSeconds = 10
)

func isRecent(then, now int64) bool { return now-then < readAheadSeconds }

// worthMapping is true of frames that lie close together, and of a single frame that another reader has read ahead.
func worthMapping(f *file, run []Slot) bool {
	if len(run) == 1 {
		return isRecent(f.readAhead[(run[0].Offset-f.start)/readAheadWindow].Load(), time.Now().Unix())
	}
	return meanGap(run) <= denseGap
}

// fillMapped leaves the slots empty if the mapping fails. The direct read that follows reports the cause.
func (r *Reader) fillMapped(f *file, run []Slot, lease *Lease) (found int, err error) {
	if !f.acquire() {
		return 0, nil
	}
	mapping, err := r.mappings.Acquire(f.path, int(f.span()))
	if err != nil {
		f.release()
		return 0, nil
	}
	lease.mappings = append(lease.mappings, leasedMapping{f, mapping})
	if f.expired.Load() { // Expire may have run before the mapping was cached
		r.mappings.Forget(f.path)
		return 0, nil
	}
	from, to := int(run[0].Offset-f.start), int(run[len(run)-1].end()-f.start)
	if len(run) > 1 {
		if err := r.readAhead(f, mapping, from, to, lease); err != nil {
			return 0, err
		}
	}
	if prefault(f, mapping, from, to) != nil {
		return 0, nil
	}
	_ = mapped.Guard(func() { // after a fault the remaining slots stay empty
		for i := range run {
			s := &run[i]
			if b := mapping.Bytes()[s.Offset-f.start:][:s.Size:s.Size]; r.log.id.Secrets.valid(b, s.Offset) {
				s.Frame = b
				found++
			}
		}
	})
	return found, nil
}

// prefault takes the page faults of the positions [from, to) in a system call, where they stall no Go processor.
// It takes a whole window if that is in memory, which spares the readers of the other queues the call.
func prefault(f *file, region disk.Region, from, to int) error {
	now := time.Now().Unix()
	for i := from / readAheadWindow; i*readAheadWindow < to; i++ {
		start, end := i*readAheadWindow, min((i+1)*readAheadWindow, len(region.Bytes()))
		if now-f.prefaulted[i].Load() <= 1 {
			continue
		}
		whole := to-from > denseGap && region.Resident(start, end-start)
		if !whole {
			start, end = max(start, from), min(end, to)
		}
		if err := region.Prefault(start, end-start); err != nil {
			return err
		}
		if whole {
			f.prefaulted[i].Store(now)
		}
	}
	return nil
}

// readAhead has the kernel read the windows of the positions [from, to), and the next ones if the throttle has room.
func (r *Reader) readAhead(f *file, region disk.Region, from, to int, lease *Lease) error {
	now, size, throttle := time.Now().Unix(), len(region.Bytes()), r.throttleOf(lease)
	for i := from / readAheadWindow; i < to/readAheadWindow+readAheadWindows && i*readAheadWindow < size; i++ {
		then, start, end := f.readAhead[i].Load(), i*readAheadWindow, min((i+1)*readAheadWindow, size)
		if isRecent(then, now) {
			continue
		}
		cold, needed := !region.Resident(start, end-start), start < to
		if cold && !needed && throttle.debt() > 0 {
			break
		}
		if cold && needed {
			if err := throttle.admit(lease); err != nil {
				return err
			}
		}
		if !f.readAhead[i].CompareAndSwap(then, now) || !cold {
			continue
		}
		for at := start; at < end; at += coldReadSize {
			length := min(coldReadSize, end-at)
			_ = throttle.read(length, func() error { // whoever needs these bytes meets the error again
				region.ReadAhead(at, length)
				if throttle.writerIsBusy() { // the turn must last until the device is done
					return region.Prefault(at, length)
				}
				return nil
			})
		}
	}
	return nil
}
