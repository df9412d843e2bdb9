package store

import (
	"cmp"
	"slices"

	"github.com/uringmq/uringmq/segment"
)

// maxEpochs bounds how many starts of a writer a replica can have missed and still be recognised.
const maxEpochs = 1024

// An Epoch is the range of the log that one Open wrote, up to the next one's Start.
// Two logs that have a batch of the same epoch at the same offset are equal up to there.
type Epoch struct {
	ID    uint64
	Start int64
}

// epochList is the derived structure of what the batch headers say.
type epochList struct {
	memoryOnly
	log  *segment.Log
	list []Epoch
	// committed is the highest log offset that a batch header or a checkpoint knows to be committed.
	committed int64
}

func (*epochList) kinds() []segment.Kind { return []segment.Kind{segment.KindBatchHeader} }

func (e *epochList) apply(f *frame) error {
	id, committed := segment.EpochAndCommitted(f.Frame)
	e.committed = max(e.committed, committed)
	if e.isLast(id) {
		return nil
	}
	start := f.offset
	if segmentStart, _, _ := e.log.Bounds(start); start == segmentStart+segment.HeaderSize {
		start = segmentStart // where the batch before it ended
	}
	e.begin(Epoch{id, start})
	return nil
}

func (e *epochList) isLast(id uint64) bool { return len(e.list) > 0 && e.list[len(e.list)-1].ID == id }

// begin replaces a last epoch that wrote nothing. The one before that may then go on.
func (e *epochList) begin(epoch Epoch) {
	if n := len(e.list); n > 0 && e.list[n-1].Start == epoch.Start {
		e.list = e.list[:n-1]
	}
	if !e.isLast(epoch.ID) {
		e.list = append(e.list[max(len(e.list)+1-maxEpochs, 0):], epoch)
	}
}

// insert adds epochs that began inside damage, where no batch header tells of them.
func (e *epochList) insert(epochs []Epoch) {
	for _, epoch := range epochs {
		if i := slices.IndexFunc(e.list, func(known Epoch) bool { return known.ID == epoch.ID }); i >= 0 {
			e.list[i].Start = min(e.list[i].Start, epoch.Start)
		} else {
			e.list = append(e.list, epoch)
		}
	}
	slices.SortStableFunc(e.list, func(a, b Epoch) int { return cmp.Compare(a.Start, b.Start) })
}

func (*epochList) dropTopic(*Topic) {}

func (e *epochList) checkpoint(c *checkpoint) func() error {
	c.Tenures = slices.Clone(e.list)
	return nil
}

func (e *epochList) restore(c *checkpoint) { e.list, e.committed = c.Tenures, c.Offset }
