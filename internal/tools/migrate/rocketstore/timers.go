package rocketstore

import (
	"slices"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// widestSlot is the default timerPrecisionMs, and the largest. RocketMQ delivers a slot when it ends.
const widestSlot = 1000

// A waitingList is the delays and timers whose delivery the log has not shown yet.
type waitingList struct {
	// byPrint has the oldest first. Each delivery ends one, so a message that was sent twice comes twice.
	byPrint   map[fingerprint][]held
	count     int
	cancelled map[cancellation]bool
}

// A cancellation recalls the timer with that key, if it is in the same slot.
type cancellation struct {
	key  string
	slot int64
}

func newWaitingList() waitingList {
	return waitingList{byPrint: map[fingerprint][]held{}, cancelled: map[cancellation]bool{}}
}

func (w *waitingList) add(r record.Record, h held) {
	key := fingerprintOf(r, r.Reconsumed())
	w.byPrint[key], w.count = append(w.byPrint[key], h), w.count+1
}

func (w *waitingList) addTimer(r record.Record, h held) {
	properties := r.Properties()
	if key := properties.Get(record.PropertyCancelTimer); key != nil {
		if !h.done {
			w.cancelled[cancellation{string(key), h.slot}] = true
		}
		return
	}
	if properties.Get(propertyRolls) != nil { // a distant timer is stored anew every few days
		w.end(r, func(earlier held) bool { return earlier.slot == h.slot })
	}
	h.due = h.slot + widestSlot
	if asked, err := numberIn(r, record.PropertyDeliverTime); err == nil && properties.Get(record.PropertyDelaySeconds) == nil && properties.Get(record.PropertyDelayMillis) == nil {
		h.due = asked
	}
	w.add(r, h)
}

func (w *waitingList) noteDelivery(r record.Record) {
	slot, _ := numberIn(r, propertySlot) // a delay has none, unless it is a retry of what was a timer
	w.end(r, func(h held) bool {
		if h.kind == timer {
			return h.slot == slot
		}
		return h.due <= r.StoreTime()
	})
}

// end drops the oldest of r's earlier copies that fits.
func (w *waitingList) end(r record.Record, fits func(held) bool) {
	key := fingerprintOf(r, r.Reconsumed())
	twins := w.byPrint[key]
	i := slices.IndexFunc(twins, fits)
	if i < 0 {
		return
	}
	if w.count--; len(twins) == 1 {
		delete(w.byPrint, key)
	} else if i == 0 {
		w.byPrint[key] = twins[1:]
	} else {
		w.byPrint[key] = slices.Delete(twins, i, i+1)
	}
}

// isCancelled knows both spellings of the key: with the topic, and without it as in earlier releases.
func (w *waitingList) isCancelled(r record.Record, h held) bool {
	if h.kind != timer || len(w.cancelled) == 0 {
		return false
	}
	key, topic := string(r.Properties().Get(record.PropertyUniqueKey)), string(r.Properties().Get(record.PropertyRealTopic))
	return w.cancelled[cancellation{key, h.slot}] || w.cancelled[cancellation{topic + "+" + key, h.slot}]
}

func (w *waitingList) all() (all []held) {
	for _, twins := range w.byPrint {
		all = append(all, twins...)
	}
	return all
}
