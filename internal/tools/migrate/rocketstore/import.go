// Package rocketstore imports a stopped store of Apache RocketMQ 4.9 or 5.x, which it only reads.
//
// RocketMQ's queues say which records of its log count, so the import follows
// all of them at once, in the log's order. Delays, timers and half messages are
// records of RocketMQ's own topics. Its checkpoints of those lag even after a clean
// stop, so the import also looks for each one's outcome further on in the log.
package rocketstore

import (
	"context"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// Options say what to import, and how.
type Options struct {
	// From is RocketMQ's storePathRootDir, and LogDirs its storePathCommitLog if that is elsewhere.
	From    string
	LogDirs []string
	// AllowLoss counts what cannot be brought over, instead of failing with ErrLoss.
	AllowLoss bool
	Store     store.Options
	// Progress, if set, is told what fraction of a phase is done.
	Progress func(phase string, fraction float64)
}

// A job is one import.
type job struct {
	*source
	noteCounts
	report   Report
	progress func(phase string, fraction float64)
	target   *store.Importer
	// plans has every topic that the source's config or queues name.
	plans   map[string]*topicPlan
	waiting waitingList
	halves  halfList
}

// Import makes a store in dir, which is new or empty.
func Import(ctx context.Context, dir string, options Options) (Report, error) {
	source, err := openSource(options.From, options.LogDirs)
	if err != nil {
		return Report{}, err
	}
	defer source.close()
	j := &job{source: source, noteCounts: noteCounts{options.AllowLoss, map[Note]int64{}}, progress: options.Progress, halves: newHalfList(), waiting: newWaitingList()}
	if j.progress == nil {
		j.progress = func(string, float64) {}
	}
	if err := j.plan(); err != nil {
		return Report{}, err
	}
	_, logEnd := source.log.bounds()
	err = store.Import(dir, options.Store, store.ImportSource{Dirs: source.dirs, LogEnd: logEnd}, func(target *store.Importer) error {
		j.target = target
		for _, step := range []func(context.Context) error{j.copyTopics, j.copyGroups, j.copyLog, j.countEarlier, j.copyPending, j.copyOffsets} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	j.report.Notes = j.notes()
	return j.report, err
}
