package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// maxReportedDamage bounds a Report.
const maxReportedDamage = 100_000

// A Report is what Verify found.
type Report struct {
	Messages, LogBytes int64
	// TornBytes are unfinished writes at the log's end, which the next Open will cut.
	TornBytes int64
	// Damage is in the log, its headers or the manifest.
	Damage []segment.Damage
	// ViewDamage is in files that can be made again from the log.
	ViewDamage []segment.Damage
}

// inspect attaches a store that is not running, and changes nothing in it.
func inspect(ctx context.Context, dir string, options Options, use func(*Store) error) error {
	options, err := options.complete()
	if err != nil {
		return err
	}
	s := newStore(ctx, dir, options)
	if err = s.attach(inspecting); err != nil {
		err = fmt.Errorf("open the store in %s: %w", dir, err)
	} else {
		err = use(s)
	}
	return errors.Join(err, s.release())
}

// A survey is a scan that notes damage and deleted topics.
type survey struct {
	Report
	deleted  map[uint32]bool
	progress func(offset int64)
	message  func(topic uint32, r record.Record) error
}

func (v *survey) Frame(offset int64, f segment.Frame) error {
	switch v.progress(offset); f.Kind() {
	case kindTopicDeleted:
		v.deleted[f.Topic()] = true
	case kindMessage:
		if v.Messages++; v.message != nil {
			return v.message(f.Topic(), f.Payload())
		}
	}
	return nil
}

func (v *survey) Damage(d segment.Damage, _ int64, _ []byte) {
	if len(v.Report.Damage) < maxReportedDamage {
		v.Report.Damage = append(v.Report.Damage, d)
	}
}

func (s *Store) survey(from int64, progress Progress, message func(uint32, record.Record) error) (*survey, error) {
	v := &survey{deleted: map[uint32]bool{}, progress: progress.from(from, s.log), message: message}
	v.Report.Damage = s.log.HeaderDamage()
	tail, err := s.log.Replay(s.background, from, v)
	v.LogBytes, v.TornBytes = tail.End-from, tail.Torn
	return v, err
}

// Verify reads a whole store that is not running, and checks every checksum.
func Verify(ctx context.Context, dir string, options Options, progress Progress) (report Report, err error) {
	err = inspect(ctx, dir, options, func(s *Store) error {
		v, err := s.survey(s.log.Start(), progress, nil)
		if err != nil {
			return err
		}
		report = v.Report
		report.ViewDamage, err = s.verifyViews(v.deleted)
		return err
	})
	return report, err
}

func (s *Store) verifyViews(deleted map[uint32]bool) (damage []segment.Damage, err error) {
	// A store that crashed young, or that retention has overtaken, has no checkpoint to use.
	if _, err := s.loadCheckpoint(); errors.Is(err, errCheckpointDamaged) {
		return []segment.Damage{{File: s.checkpointPath()}}, nil
	} else if _, failedRead := errors.AsType[*fs.PathError](err); failedRead && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, t := range s.Topics() {
		for i := 0; i < len(t.Queues()) && !deleted[t.id]; i++ {
			repairs, err := t.Queues()[i].entries.Audit(s.log.Start())
			if err != nil {
				return nil, err
			}
			for _, r := range repairs {
				damage = append(damage, segment.Damage{File: r.Path, Length: r.Count * queue.EntrySize})
			}
		}
	}
	for _, f := range s.index.Files() {
		if f.LastOffset < s.log.Start() {
			continue
		}
		if err := s.index.Check(f); errors.As(err, new(*index.DamagedError)) {
			damage = append(damage, segment.Damage{File: s.index.Path(f), Length: int64(f.Size())})
		} else if err != nil {
			return nil, err
		}
	}
	runs, err := s.agenda.Check(s.log.Start())
	for _, r := range runs {
		damage = append(damage, segment.Damage{File: s.agenda.Path(r)})
	}
	return damage, errors.Join(err, s.background.Err())
}

// Walk shows visit every message of a store that is not running, in log order,
// except those of deleted topics. It returns the damage that it stepped over.
func Walk(ctx context.Context, dir string, options Options, visit func(record.Record) error) (damage []segment.Damage, err error) {
	err = inspect(ctx, dir, options, func(s *Store) error {
		from, err := s.loadCheckpoint()
		if err != nil {
			from = s.log.Start()
		}
		recent, err := s.survey(from, nil, nil)
		if err != nil {
			return err
		}
		all, err := s.survey(s.log.Start(), nil, func(topic uint32, r record.Record) error {
			if recent.deleted[topic] || topic <= s.catalog.lastID && s.catalog.byID[topic] == nil {
				return nil
			}
			return visit(r)
		})
		damage = all.Report.Damage
		return err
	})
	return damage, err
}
