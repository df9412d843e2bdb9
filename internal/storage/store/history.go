package store

import (
	"slices"

	"github.com/uringmq/uringmq/segment"
)

// maxTenures bounds how many starts of a writer a replica can have missed and still be recognised.
const maxTenures = 1024

// A Tenure is the stretch of the log that one Open wrote, up to the next one's Start.
// Two logs that have a batch of one tenure at one offset are the same up to there.
type Tenure struct {
	ID    uint64
	Start int64
}

// A History is what two copies of a log compare.
type History struct {
	segment.Origin
	Start, End int64
	// Committed is known to have been acknowledged, or readable, on the node that wrote it.
	Committed int64
	Tenures   []Tenure
}

// History ends at what can be streamed.
func (s *Store) History() History {
	h := History{Origin: s.log.Origin(), Start: s.log.Start(), Committed: s.agreed(), End: s.Streamable()}
	s.pipeline.Frozen(func(int64) { h.Tenures = slices.Clone(s.views.tenures) })
	h.Committed = min(h.Committed, h.End)
	return h
}

// SharedWith returns the offset up to which two histories of one store are the same, if they have any in common.
func (h History) SharedWith(other History) (end int64, ok bool) {
	for i, t := range slices.Backward(h.Tenures) {
		if j := slices.IndexFunc(other.Tenures, func(o Tenure) bool { return o.ID == t.ID }); j >= 0 {
			return min(h.endOf(i), other.endOf(j)), true
		}
	}
	return 0, false
}

func (h History) endOf(tenure int) int64 {
	if tenure+1 < len(h.Tenures) {
		return min(h.Tenures[tenure+1].Start, h.End)
	}
	return h.End
}

func (v *views) applyStamp(offset int64, f segment.Frame) {
	tenure, committed := segment.StampMarks(f)
	if v.committed = max(v.committed, committed); len(v.tenures) > 0 && v.tenures[len(v.tenures)-1].ID == tenure {
		return
	}
	if start, _, _ := v.store.log.Bounds(offset); offset == start+segment.HeaderSize {
		offset = start // where the batch before it ended
	}
	v.beginTenure(Tenure{tenure, offset})
}

func (v *views) beginTenure(t Tenure) {
	if n := len(v.tenures); n > 0 && v.tenures[n-1].Start == t.Start { // that one wrote nothing
		v.tenures = v.tenures[:n-1]
	}
	if n := len(v.tenures); n > 0 && v.tenures[n-1].ID == t.ID { // and the one before it goes on
		return
	}
	v.tenures = append(v.tenures[max(len(v.tenures)+1-maxTenures, 0):], t)
}
