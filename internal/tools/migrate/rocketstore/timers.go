package rocketstore

import (
	"slices"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// widestSlot is the default timerPrecisionMs, and the largest. RocketMQ delivers a slot when it ends.
const widestSlot = 1000

// A waitingList is the delays and timers whose delivery the log has not shown yet.
type waitingList struct {
	// byFingerprint has the oldest first. Each delivery ends one, so a message that was sent twice comes twice.
	byFingerprint map[fingerprint][]pendingRecord
	count         int
	cancelled     map[cancellation]bool
}

// A cancellation recalls the timer with that key, if it is in the same slot.
type cancellation struct {
	key  string
	slot int64
}

func newWaitingList() waitingList {
	return waitingList{byFingerprint: map[fingerprint][]pendingRecord{}, cancelled: map[cancellation]bool{}}
}

func (w *waitingList) add(r record.Record, p pendingRecord) {
	key := fingerprintOf(r, r.Reconsumed())
	w.byFingerprint[key], w.count = append(w.byFingerprint[key], p), w.count+1
}

func (w *waitingList) addTimer(r record.Record, p pendingRecord) {
	properties := r.Properties()
	if key := properties.Get(record.PropertyCancelTimer); key != nil {
		if !p.done {
			w.cancelled[cancellation{string(key), p.slot}] = true
		}
		return
	}
	if properties.Get(propertyRolls) != nil { // a distant timer is stored anew every few days
		w.end(r, func(earlier pendingRecord) bool { return earlier.slot == p.slot })
	}
	p.due = p.slot + widestSlot
	if asked, err := numberIn(r, record.PropertyDeliverTime); err == nil && properties.Get(record.PropertyDelaySeconds) == nil && properties.Get(record.PropertyDelayMillis) == nil {
		p.due = asked
	}
	w.add(r, p)
}

func (w *waitingList) noteDelivery(r record.Record) {
	slot, _ := numberIn(r, propertySlot) // a delay has none, unless it is a retry of what was a timer
	w.end(r, func(p pendingRecord) bool {
		if p.kind == timer {
			return p.slot == slot
		}
		return p.due <= r.StoreTime()
	})
}

// end drops the oldest of r's earlier copies that fits.
func (w *waitingList) end(r record.Record, fits func(pendingRecord) bool) {
	key := fingerprintOf(r, r.Reconsumed())
	duplicates := w.byFingerprint[key]
	i := slices.IndexFunc(duplicates, fits)
	if i < 0 {
		return
	}
	w.count--
	switch {
	case len(duplicates) == 1:
		delete(w.byFingerprint, key)
	case i == 0:
		w.byFingerprint[key] = duplicates[1:]
	default:
		w.byFingerprint[key] = slices.Delete(duplicates, i, i+1)
	}
}

// isCancelled knows both spellings of the key: with the topic, and without it as in earlier releases.
func (w *waitingList) isCancelled(r record.Record, p pendingRecord) bool {
	if p.kind != timer || len(w.cancelled) == 0 {
		return false
	}
	key, topic := string(r.Properties().Get(record.PropertyUniqueKey)), string(r.Properties().Get(record.PropertyRealTopic))
	return w.cancelled[cancellation{key, p.slot}] || w.cancelled[cancellation{topic + "+" + key, p.slot}]
}

func (w *waitingList) all() (all []pendingRecord) {
	for _, duplicates := range w.byFingerprint {
		all = append(all, duplicates...)
	}
	return all
}
