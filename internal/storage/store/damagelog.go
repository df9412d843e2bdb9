package store

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/segment"
)

// maxRememberedDamage bounds the damage that is listed, and so is not logged twice.
const maxRememberedDamage = 4096

// DamageCounts are totals that outlast an Open.
type DamageCounts struct {
	// Found and Repaired count ranges.
	Found, Repaired, RepairedBytes atomic.Int64
	ScrubbedBytes, ScrubPasses     atomic.Int64
}

// damageLog logs and counts each damaged range once.
type damageLog struct {
	core  *core
	mu    sync.Mutex
	known []segment.Damage
	total int
}

// startsIn reports whether d begins inside outer.
func startsIn(d, outer segment.Damage) bool {
	return d.File == outer.File && outer.Position <= d.Position && d.Position < outer.Position+outer.Length
}

func (l *damageLog) has(d segment.Damage) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.known, func(known segment.Damage) bool { return startsIn(d, known) })
}

func (l *damageLog) add(d segment.Damage) {
	if l.has(d) {
		return
	}
	l.core.options.Damage.Found.Add(1)
	l.mu.Lock()
	l.total++
	total := l.total
	if len(l.known) < maxRememberedDamage {
		l.known = append(l.known, d)
	}
	l.mu.Unlock()
	message := "damaged data is stepped over"
	if l.core.hasPeers() {
		message = "found damaged data"
	}
	// Once the list is full, a line for every read of the same damage would flood the log.
	if total <= maxRememberedDamage || total%maxRememberedDamage == 0 {
		l.core.logger.Error(message, "file", d.File, "offset", d.Position, "bytes", d.Length)
	}
}

// forget drops the damage that begins inside a range which is sound again.
func (l *damageLog) forget(repaired segment.Damage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := len(l.known)
	l.known = slices.DeleteFunc(l.known, func(known segment.Damage) bool { return startsIn(known, repaired) })
	l.total -= before - len(l.known)
}

func (l *damageLog) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}

func (l *damageLog) list() []segment.Damage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.known)
}
