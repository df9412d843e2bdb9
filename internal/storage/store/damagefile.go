package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"github.com/uringmq/uringmq/segment"
)

const damageFileName = "damage"

// A damageFile is what a store remembers of damage from one Open to the next. It is a side file in JSON.
type damageFile struct {
	Incarnation uint64
	Ranges      []damagedRange `json:"Flaws"`
	// StaleFrom, if set, is the log offset from which on the derived structures lack what has been repaired.
	StaleFrom *int64
	// Epochs began in ranges that the leader could not send.
	Epochs []Epoch `json:"Tenures"`
	// Scrubbed is how far the scrubber's pass has come.
	Scrubbed int64
}

// load runs before any other goroutine uses the tracker, as do dropStaleCheckpoint, resume and addEpochs.
func (t *damageTracker) load() error {
	data, err := t.files.Read(damageFileName)
	var saved damageFile
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, errSideFileDamaged) || err == nil && json.Unmarshal(data, &saved) != nil:
		saved = damageFile{Incarnation: t.log.Manifest.Incarnation(), StaleFrom: new(int64)} // a replay of the whole log finds the ranges again
	case err != nil:
		return err
	}
	if saved.Incarnation != t.log.Manifest.Incarnation() {
		saved = damageFile{Incarnation: t.log.Manifest.Incarnation()}
	}
	t.saved = saved
	return nil
}

// dropStaleCheckpoint removes a checkpoint that was made without what has been repaired since.
func (t *damageTracker) dropStaleCheckpoint() error {
	if t.saved.StaleFrom == nil {
		return nil
	}
	if err := dropCheckpointBeyond(t.core, *t.saved.StaleFrom); err != nil {
		return err
	}
	t.saved.StaleFrom, t.dirty = nil, true
	return t.save()
}

// resume follows the replay of a range, and tracks again the damage that was known before that range.
func (t *damageTracker) resume(replayed segment.Range) error {
	before := t.saved
	t.saved.Epochs = slices.DeleteFunc(slices.Clone(before.Epochs), func(e Epoch) bool { return e.Start >= replayed.To })
	if before.Scrubbed > replayed.To {
		t.saved.Scrubbed = 0
	}
	if !t.hasPeers() {
		return nil
	}
	t.saved.Ranges = nil
	for _, d := range before.Ranges {
		if i := slices.IndexFunc(t.ranges, func(found *damagedRange) bool { return found.Range == d.Range }); i >= 0 && d.State == lost {
			t.ranges[i].State = lost
		}
		d.To = min(d.To, replayed.From)
		if d.From < d.To && d.To > t.log.Start() && len(t.ranges) < maxDamagedRanges {
			if d.State != lost {
				d.State = untried
			}
			t.track(&d)
			t.reported.add(d.position)
		}
	}
	if len(before.Ranges)+len(before.Epochs)+len(t.ranges) == 0 && before.Scrubbed == t.saved.Scrubbed {
		return nil
	}
	t.changed()
	// The file must be right at once, because the log may grow again over offsets that it still names.
	return t.save()
}

// addEpochs durably notes epochs that began inside a hole.
func (t *damageTracker) addEpochs(epochs []Epoch) error {
	if err := t.load(); err != nil {
		return err
	}
	all := slices.Concat(t.saved.Epochs, epochs)
	t.saved.Epochs, t.dirty = all[max(len(all)-maxEpochs, 0):], true
	return t.save()
}

// markStale durably notes that the derived structures lack what the log has from an offset on.
func (t *damageTracker) markStale(offset int64) error {
	t.mu.Lock()
	if t.saved.StaleFrom == nil || offset < *t.saved.StaleFrom {
		t.saved.StaleFrom = &offset
		t.changed()
	}
	t.mu.Unlock()
	return t.save()
}

func (t *damageTracker) isStale() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.saved.StaleFrom != nil
}

func (t *damageTracker) scrubbed() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.saved.Scrubbed
}

func (t *damageTracker) saveScrubbed(offset int64) error {
	t.mu.Lock()
	t.saved.Scrubbed, t.dirty = offset, true
	t.mu.Unlock()
	return t.save()
}

// save writes the file if anything has changed.
func (t *damageTracker) save() error {
	t.saveMu.Lock()
	defer t.saveMu.Unlock()
	t.mu.Lock()
	file, dirty := t.saved, t.dirty
	file.Ranges = slices.Clip(file.Ranges)
	for _, d := range t.ranges {
		file.Ranges = append(file.Ranges, *d)
	}
	t.dirty = false
	t.mu.Unlock()
	if !dirty {
		return nil
	}
	data, err := json.Marshal(file)
	if err == nil {
		err = t.files.write(damageFileName, data)
	}
	if err != nil {
		t.mu.Lock()
		t.dirty = true
		t.mu.Unlock()
	}
	return err
}
