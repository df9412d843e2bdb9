package store

import (
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/storage/record"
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
	// DerivedDamage is in files that can be rebuilt from the log.
	DerivedDamage []segment.Damage
}

// inspect attaches a store that is not running, and changes nothing in it.
func inspect(ctx context.Context, dir string, options Options, use func(*Store) error) error {
	s, err := attach(ctx, dir, options, inspecting)
	if err != nil {
		return err
	}
	return errors.Join(use(s), s.release())
}

// A survey is what a scan of a whole log has found.
type survey struct {
	Report
	tail    segment.Tail
	deleted map[uint32]bool
}

// surveyLog scans the log from an offset to its end. It also calls visit with each frame, unless that is nil.
func surveyLog(c *core, from int64, progress Progress, visit func(segment.Frame) error) (s survey, err error) {
	s.Damage, s.deleted = c.log.Recovery.HeaderDamage(), map[uint32]bool{}
	reached := progress.from(from, c.log)
	s.tail, err = c.log.Recovery.Replay(c.background, from, visitor{
		frame: func(offset int64, f segment.Frame) error {
			reached(offset)
			switch f.Kind() {
			case kindTopicDeleted:
				s.deleted[f.Topic()] = true
			case kindMessage:
				s.Messages++
			}
			if visit == nil {
				return nil
			}
			return visit(f)
		},
		damage: func(r segment.Range, _ []byte) {
			if len(s.Damage) < maxReportedDamage {
				s.Damage = append(s.Damage, c.log.Locate(r.From, r.To-r.From))
			}
		},
	})
	s.LogBytes, s.TornBytes = s.tail.End-from, s.tail.Torn
	return s, err
}

// Verify reads a whole store that is not running, and checks every checksum.
func Verify(ctx context.Context, dir string, options Options, progress Progress) (report Report, err error) {
	err = inspect(ctx, dir, options, func(s *Store) error {
		found, err := surveyLog(s.core, s.log.Start(), progress, nil)
		if err != nil {
			return err
		}
		report = found.Report
		report.DerivedDamage, err = s.derived.verify(found.deleted)
		return err
	})
	return report, err
}

// Walk calls visit with every message of a store that is not running, in log order,
// except those of deleted topics. It returns the damage that it stepped over.
func Walk(ctx context.Context, dir string, options Options, visit func(record.Record) error) (damage []segment.Damage, err error) {
	err = inspect(ctx, dir, options, func(s *Store) error {
		// The checkpoint knows which topics were deleted before it, and a first scan finds the rest.
		from, err := s.derived.restore()
		if err != nil {
			from = s.log.Start()
		}
		recent, err := surveyLog(s.core, from, nil, nil)
		if err != nil {
			return err
		}
		catalog := s.derived.catalog
		all, err := surveyLog(s.core, s.log.Start(), nil, func(f segment.Frame) error {
			if topic := f.Topic(); f.Kind() != kindMessage || recent.deleted[topic] || topic <= catalog.lastID && catalog.byID[topic] == nil {
				return nil
			}
			return visit(f.Payload())
		})
		damage = all.Damage
		return err
	})
	return damage, err
}
