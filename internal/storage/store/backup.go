package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/time/rate"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// BackupOptions say how a backup runs. The zero value is at full speed, in silence.
type BackupOptions struct {
	IO disk.Backend
	// Rate is how many bytes a second it may read. With 0 there is no limit.
	Rate int64
	// Copying and Checking are told of its two phases.
	Copying, Checking Progress
}

// Backup copies the log of a store, running or not, into a new or empty
// directory, and checks the copy. The derived files are left to its first Open: a
// checkpoint would claim that a replica's whole log is committed. The
// report's Damage names the copy's files.
func Backup(ctx context.Context, from, to string, options BackupOptions) (report Report, err error) {
	own, err := Options{IO: options.IO}.complete()
	if err != nil {
		return report, err
	}
	if err := CheckDir(from); err != nil {
		return report, fmt.Errorf("%s: %w", from, err)
	}
	if _, err := os.Stat(filepath.Join(from, segment.ManifestName)); errors.Is(err, fs.ErrNotExist) {
		return report, fmt.Errorf("%w in %s", segment.ErrNoStore, from)
	}
	source, _, err := disk.Open(dirOnLogDisk(from), own.IO)
	if err != nil {
		return report, err
	}
	throttle := newThrottle(options.Rate)
	err = fillDir(to, []string{from, LogDir(from)}, backupJob, func() (err error) {
		if own.Disk, _, err = disk.Open(to, own.IO); err != nil {
			return err
		}
		log := segment.Backup{From: source, To: own.Disk, FromDir: from, ToDir: to, Throttle: throttle, Progress: options.Copying.tell}
		if err = log.Run(ctx); err == nil {
			err = copyFollowerOffsets(source, own.Disk, from, to)
		}
		if err != nil {
			return errors.Join(err, own.Disk.Close())
		}
		return inspect(ctx, to, own, func(s *Store) (err error) {
			report, err = finishBackup(s.core, options.Checking, throttle)
			return err
		})
	})
	return report, errors.Join(err, source.Close())
}

func (p Progress) tell(fraction float64) {
	if p != nil {
		p(fraction)
	}
}

func newThrottle(bytesPerSecond int64) func(ctx context.Context, bytes int) error {
	const burst = 1 << 20
	limiter := rate.NewLimiter(rate.Inf, burst)
	if bytesPerSecond > 0 {
		limiter.SetLimit(rate.Limit(bytesPerSecond))
	}
	return func(ctx context.Context, bytes int) (err error) {
		for ; bytes > 0 && err == nil; bytes -= burst {
			err = limiter.WaitN(ctx, min(bytes, burst))
		}
		return err
	}
}

func copyFollowerOffsets(source, target *disk.Disk, from, to string) error {
	data, err := disk.ReadFile(source, filepath.Join(from, followerOffsetsName), maxFollowerOffsetsSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.ReplaceWith(target, filepath.Join(to, followerOffsetsName), data)
}

// finishBackup checks the copy. It keeps to the same rate, which spares a broker that shares its disk.
func finishBackup(c *core, progress Progress, throttle func(context.Context, int) error) (Report, error) {
	const step = 256 << 10
	uncharged := 0
	found, err := surveyLog(c, c.log.Start(), progress, func(f segment.Frame) (err error) {
		uncharged += len(f)
		if uncharged >= step {
			err = throttle(c.background, uncharged)
			uncharged = 0
		}
		return err
	})
	if err != nil {
		return Report{}, err
	}
	if found.tail.End < c.log.Manifest.CompleteFrom() {
		return Report{}, errors.New("this replica has not received all of its master's topics and offsets yet: let it catch up, or copy the master")
	}
	found.TornBytes = 0 // FinishBackup cuts them
	return found.Report, c.log.Recovery.FinishBackup(found.tail)
}
