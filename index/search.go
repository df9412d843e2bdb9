package index

import (
	"io"
	"math"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// A Query asks for a key within a span of store time.
type Query struct {
	Topic uint32
	Key   []byte
	// From and To are Unix milliseconds, both included.
	From, To int64
	// LogStart and LogEnd enclose the records that can be read.
	LogStart, LogEnd int64
}

func (q *Query) overlaps(f FileState) bool {
	return f.Keys > 0 && f.FirstTime <= q.To && f.LastTime >= q.From && f.LastOffset >= q.LogStart
}

// collect adds e to found if it is in range, once for each record.
func (q *Query) collect(found []Location, f FileState, e *entry) []Location {
	at, logOffset := f.FirstTime+e.delay(), e.logOffset()
	if at < q.From || at > q.To || logOffset < q.LogStart || logOffset >= q.LogEnd ||
		len(found) > 0 && found[len(found)-1].LogOffset == logOffset {
		return found
	}
	return append(found, Location{LogOffset: logOffset, Size: e.size()})
}

// Search visits the candidates for q, newest first, until visit returns false. It may return a *runfile.DamagedError.
func (x *Index) Search(q Query, visit func(Location) bool) error {
	var found []Location
	hash := uint32(x.Hash(q.Topic, q.Key))
	files := x.scanMemory(&q, func(r *run) {
		for e := range r.all {
			if e.hash() == hash {
				found = q.collect(found, r.FileState, e)
			}
		}
	})
	for {
		for _, at := range slices.Backward(found) {
			if !visit(at) {
				return nil
			}
		}
		if len(files) == 0 {
			return nil
		}
		f := files[len(files)-1]
		found, files = found[:0], files[:len(files)-1]
		err := x.withFile(f, func(file io.ReaderAt) error {
			entries, err := x.readSlot(file, f, slotOf(hash, f.slots()))
			for e := range entriesIn(entries) {
				if e.hash() == hash {
					found = q.collect(found, f, e)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

// Hashes visits the hash of every key that was stored at or after a time, and of a few before.
func (x *Index) Hashes(since, logStart int64, visit func(hash uint32)) error {
	files := x.scanMemory(&Query{From: since, To: math.MaxInt64, LogStart: logStart}, func(r *run) {
		for e := range r.all {
			visit(e.hash())
		}
	})
	for _, f := range files {
		err := x.readAll(f, func(entries []byte) {
			for e := range entriesIn(entries) {
				visit(e.hash())
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// scanMemory visits the runs in memory that overlap q, and returns the files that do.
func (x *Index) scanMemory(q *Query, visit func(*run)) (files []FileState) {
	x.scanMu.RLock()
	defer x.scanMu.RUnlock()
	x.mu.Lock()
	runs := append(slices.Clone(x.full), x.published)
	for _, f := range x.files {
		if q.overlaps(f) {
			files = append(files, f)
		}
	}
	x.mu.Unlock()
	for i := range runs {
		if q.overlaps(runs[i].FileState) {
			visit(&runs[i])
		}
	}
	return files
}

// An AddFunc takes records as Index.Add does.
type AddFunc func(topic uint32, labels *record.Labels, at Location, storeTime int64)

// Rebuild writes the file of the run f again, from the records that scan finds between
// the run's first and last offset. It writes nothing if the run has expired meanwhile.
func (x *Index) Rebuild(f FileState, scan func(add AddFunc) error) error {
	f.Keys = 0
	r := run{FileState: f}
	err := scan(func(topic uint32, labels *record.Labels, at Location, storeTime int64) {
		for key := range labels.Keys() {
			r.add(uint32(x.Hash(topic, key)), at, storeTime, x.takeBlock)
		}
	})
	if err != nil {
		return err
	}
	x.filesMu.Lock()
	defer x.filesMu.Unlock()
	i := slices.IndexFunc(x.Files(), func(known FileState) bool { return known.FirstOffset == f.FirstOffset })
	if i < 0 {
		return nil
	}
	if err := x.write(&r); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.files[i] = r.FileState
	return nil
}
