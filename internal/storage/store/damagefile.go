package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

const (
	damageFileName = "damage"
	maxNoteSize    = 4 << 20
)

var errNoteDamaged = errors.New("the file fails its checksum")

// ReadNote returns a small file that WriteNote has put beside the log.
func (s *Store) ReadNote(name string) ([]byte, error) {
	path := filepath.Join(s.dir, name)
	data, err := disk.ReadFile(s.disk, path, maxNoteSize)
	if err != nil {
		return nil, err
	}
	end := len(data) - 4
	if end < 0 || crc32.Checksum(data[:end], castagnoli) != be.Uint32(data[end:]) {
		return nil, fmt.Errorf("%s: %w", path, errNoteDamaged)
	}
	return data[:end], nil
}

// WriteNote durably replaces such a file. Calls for one name must not overlap.
func (s *Store) WriteNote(name string, data []byte) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	return s.writeNote(name, data)
}

// RemoveNote durably removes one.
func (s *Store) RemoveNote(name string) error {
	return errors.Join(s.disk.RemoveAll(filepath.Join(s.dir, name)), s.disk.SyncDir(s.dir))
}

func (s *Store) writeNote(name string, data []byte) error {
	return disk.ReplaceWith(s.disk, filepath.Join(s.dir, name), be.AppendUint32(slices.Clip(data), crc32.Checksum(data, castagnoli)))
}

// A damageFile is what a store remembers of damage from one Open to the next.
type damageFile struct {
	Incarnation uint64
	Flaws       []flaw
	// StaleFrom, if set, is the log offset from which the views lack what has been mended.
	StaleFrom *int64
	// Tenures began in ranges that the leader could not give.
	Tenures []Tenure
	// Scrubbed is how far the scrub's pass has come.
	Scrubbed int64
}

func (s *Store) loadDamageFile() error {
	data, err := s.ReadNote(damageFileName)
	var saved damageFile
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, errNoteDamaged) || err == nil && json.Unmarshal(data, &saved) != nil:
		saved = damageFile{Incarnation: s.log.Incarnation(), StaleFrom: new(int64)} // a replay of all finds the flaws again
	case err != nil:
		return err
	}
	if saved.Incarnation != s.log.Incarnation() {
		saved = damageFile{Incarnation: s.log.Incarnation()}
	}
	s.flaws.saved = saved
	return nil
}

// dropStaleCheckpoint removes a checkpoint that was made without what has been mended since.
func (s *Store) dropStaleCheckpoint() error {
	l := &s.flaws
	if l.saved.StaleFrom == nil {
		return nil
	}
	if head, _, err := s.readCheckpoint(); err != nil || head.Offset > *l.saved.StaleFrom {
		if err := errors.Join(s.disk.RemoveAll(s.checkpointPath()), s.disk.SyncDir(s.dir)); err != nil {
			return err
		}
	}
	l.saved.StaleFrom, l.dirty = nil, true
	return s.saveDamageFile()
}

// resumeFlaws follows the replay of a range, and takes up again the damage that was known before it.
func (s *Store) resumeFlaws(replayed segment.Range) error {
	l := &s.flaws
	before := l.saved
	l.saved.Tenures = slices.DeleteFunc(slices.Clone(before.Tenures), func(t Tenure) bool { return t.Start >= replayed.To })
	s.views.insertTenures(l.saved.Tenures)
	if before.Scrubbed > replayed.To {
		l.saved.Scrubbed = 0
	}
	if s.options.Peers == nil {
		return nil
	}
	l.saved.Flaws = nil
	for _, f := range before.Flaws {
		if i := slices.IndexFunc(l.flaws, func(found *flaw) bool { return found.Range == f.Range }); i >= 0 && f.State == lost {
			l.flaws[i].State = lost
		}
		if f.To = min(f.To, replayed.From); f.From < f.To && f.To > s.log.Start() && len(l.flaws) < maxFlaws {
			if f.State != lost {
				f.State = untried
			}
			f.holes, f.place, f.found = []segment.Range{f.Range}, s.log.Locate(f.From, f.To-f.From), time.Now()
			l.flaws = append(l.flaws, &f)
			s.reportDamage(f.place)
		}
	}
	if len(before.Flaws)+len(before.Tenures)+len(l.flaws) == 0 && before.Scrubbed == l.saved.Scrubbed {
		return nil
	}
	l.changed()
	// The log may grow again over offsets of which the file still speaks.
	return s.saveDamageFile()
}

func (v *views) insertTenures(tenures []Tenure) {
	for _, t := range tenures {
		if i := slices.IndexFunc(v.tenures, func(known Tenure) bool { return known.ID == t.ID }); i >= 0 {
			v.tenures[i].Start = min(v.tenures[i].Start, t.Start)
		} else {
			v.tenures = append(v.tenures, t)
		}
	}
	slices.SortStableFunc(v.tenures, func(a, b Tenure) int { return cmp.Compare(a.Start, b.Start) })
}

// saveDamageFile writes the file if anything has changed.
func (s *Store) saveDamageFile() error {
	l := &s.flaws
	l.saveMu.Lock()
	defer l.saveMu.Unlock()
	l.mu.Lock()
	file, dirty := l.saved, l.dirty
	for _, f := range l.flaws {
		file.Flaws = append(slices.Clip(file.Flaws), *f)
	}
	l.dirty = false
	l.mu.Unlock()
	if !dirty {
		return nil
	}
	data, err := json.Marshal(file)
	if err == nil {
		err = s.writeNote(damageFileName, data)
	}
	if err != nil {
		l.mu.Lock()
		l.dirty = true
		l.mu.Unlock()
	}
	return err
}
