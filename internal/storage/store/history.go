package store

import (
	"slices"

	"github.com/uringmq/uringmq/segment"
)

// A History is what two replicas of a log compare. It travels as JSON.
type History struct {
	segment.Origin
	Start, End int64
	// Committed is known to have been acknowledged, or readable, on the node that wrote it.
	Committed int64
	Epochs    []Epoch `json:"Tenures"`
}

// SharedWith returns the offset up to which two histories of one store are the same, if they have any in common.
func (h History) SharedWith(other History) (end int64, ok bool) {
	for i, e := range slices.Backward(h.Epochs) {
		if j := slices.IndexFunc(other.Epochs, func(o Epoch) bool { return o.ID == e.ID }); j >= 0 {
			return min(h.endOf(i), other.endOf(j)), true
		}
	}
	return 0, false
}

func (h History) endOf(epoch int) int64 {
	if epoch+1 < len(h.Epochs) {
		return min(h.Epochs[epoch+1].Start, h.End)
	}
	return h.End
}

// mayHaveDiverged reports whether the first epoch that begins after offset is beyond what is shared.
func (h History) mayHaveDiverged(offset, shared int64) bool {
	i := slices.IndexFunc(h.Epochs, func(e Epoch) bool { return e.Start > offset })
	return i >= 0 && h.Epochs[i].Start >= shared && h.Epochs[i].Start < h.End
}
