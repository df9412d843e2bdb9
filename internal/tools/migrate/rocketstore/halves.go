package rocketstore

import (
	"bytes"
	"strconv"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// rememberedVerdicts is the least number of ended transactions that are remembered.
const rememberedVerdicts = 1 << 18

// A halfList is the transactions whose outcome the log has not shown yet. RocketMQ
// stores a half message anew for each check, and a verdict may name any of the copies.
type halfList struct {
	byFingerprint map[fingerprint]*transaction
	// byOffset is keyed by the copies' offsets in the queue of half messages.
	byOffset map[int64]fingerprint
	// A check that crosses a verdict stores a copy after it.
	settled, settledBefore map[fingerprint]bool
}

type transaction struct {
	// pendingRecord is the first copy, since later ones lose the application's flag.
	pendingRecord
	offsets []int64
}

func newHalfList() halfList {
	return halfList{byFingerprint: map[fingerprint]*transaction{}, byOffset: map[int64]fingerprint{}, settled: map[fingerprint]bool{}}
}

func (l *halfList) add(r record.Record, offset int64, p pendingRecord) {
	key := fingerprintOf(r, 0)
	if isCopy(r) && (l.settled[key] || l.settledBefore[key]) {
		return
	}
	t := l.byFingerprint[key]
	if t == nil {
		t = &transaction{pendingRecord: p}
		l.byFingerprint[key] = t
	}
	t.done, t.offsets, l.byOffset[offset] = p.done, append(t.offsets, offset), key
}

func isCopy(half record.Record) bool {
	return half.Properties().Get(record.PropertyChecks) != nil || half.Properties().Get(propertyFirstOffset) != nil
}

// noteVerdicts reads a list of the half messages that were committed or rolled back.
func (l *halfList) noteVerdicts(r record.Record) {
	if string(r.Properties().Get(record.PropertyTag)) != "d" {
		return
	}
	for text := range bytes.SplitSeq(r.Body(), []byte(",")) {
		offset, err := strconv.ParseInt(string(text), 10, 64)
		if key, open := l.byOffset[offset]; open && err == nil {
			l.settle(key)
		}
	}
}

func (l *halfList) settle(key fingerprint) {
	if t := l.byFingerprint[key]; t != nil {
		for _, offset := range t.offsets {
			delete(l.byOffset, offset)
		}
		delete(l.byFingerprint, key)
	}
	l.settled[key] = true
	if len(l.settled) == rememberedVerdicts {
		l.settled, l.settledBefore = map[fingerprint]bool{}, l.settled
	}
}

func (l *halfList) all() (all []pendingRecord) {
	for _, t := range l.byFingerprint {
		all = append(all, t.pendingRecord)
	}
	return all
}
