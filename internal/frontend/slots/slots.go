// Package slots limits the connections of a small port by evicting an old one for each new one.
// To wait for a free slot instead would let silent clients keep out a probe or a replica.
package slots

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// minAge is the time that a new connection has for its first request before it can be evicted.
const minAge = 50 * time.Millisecond

// A State says how readily a connection is evicted.
type State int

// Idle and Active connections compete with others of the same host and state. A Pinned one is never evicted.
const (
	Idle State = iota
	Active
	Pinned
)

// A Table has the slots of one port.
type Table struct {
	// Limit is the number of slots.
	Limit int
	// Evicted, if set, is called for each connection that is closed to make room.
	Evicted func()

	mu sync.Mutex
	// taken has the oldest first.
	taken []*Slot
}

// A Slot is one connection's entry in a Table.
type Slot struct {
	table    *Table
	conn     net.Conn
	accepted time.Time
	// The table's lock guards class.
	class class
}

type class struct {
	host  netip.Addr
	state State
}

// Take gives a new connection an Idle slot. If the table is full it evicts another connection, and may
// wait for that one to be old enough. It returns nil if all are Pinned, and the caller then closes conn.
func (t *Table) Take(conn net.Conn) *Slot {
	slot := &Slot{table: t, conn: conn}
	if address, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		slot.class.host = address.AddrPort().Addr()
	}
	for !t.add(slot) {
		victim, wait, isFull := t.removeVictim()
		switch {
		case victim != nil:
			t.evict(victim.conn)
		case wait > 0:
			time.Sleep(min(wait, minAge/10)) // a slot may be freed sooner
		case isFull:
			return nil
		}
	}
	return slot
}

func (t *Table) add(slot *Slot) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.taken) >= t.Limit {
		return false
	}
	slot.accepted, t.taken = time.Now(), append(t.taken, slot)
	return true
}

// removeVictim picks the oldest connection of the largest class, so a crowd displaces its own members and not
// a lone scraper. If that connection is too young, it returns how long to wait instead.
func (t *Table) removeVictim() (victim *Slot, wait time.Duration, isFull bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.taken) < t.Limit {
		return nil, 0, false
	}
	counts, largest := map[class]int{}, class{}
	for _, slot := range t.taken {
		if slot.class.state == Pinned {
			continue
		}
		counts[slot.class]++
		if counts[slot.class] > counts[largest] {
			largest = slot.class
		}
	}
	if len(counts) == 0 {
		return nil, 0, true
	}
	i := slices.IndexFunc(t.taken, func(slot *Slot) bool { return slot.class == largest })
	victim = t.taken[i]
	if wait = minAge - time.Since(victim.accepted); wait > 0 {
		return nil, wait, true
	}
	t.taken = slices.Delete(t.taken, i, i+1)
	return victim, 0, true
}

// evict resets a connection, which frees what the kernel holds for it. The calls fail only if it is closed already.
func (t *Table) evict(conn net.Conn) {
	if socket, ok := conn.(*net.TCPConn); ok {
		_ = socket.SetLinger(0)
	}
	_ = conn.Close()
	if t.Evicted != nil {
		t.Evicted()
	}
}

// Set changes the connection's state.
func (s *Slot) Set(state State) {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	s.class.state = state
}

// Release frees the slot, unless eviction or an earlier call has. It does not close the connection.
func (s *Slot) Release() {
	t := s.table
	t.mu.Lock()
	defer t.mu.Unlock()
	t.taken = slices.DeleteFunc(t.taken, func(other *Slot) bool { return other == s })
}
