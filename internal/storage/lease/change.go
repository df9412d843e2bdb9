package lease

import (
	"encoding/binary"
	"errors"
)

// An Op is what a change does. The log has these numbers.
type Op uint8

const (
	// Done takes a range out of the window.
	Done Op = iota
	// Set gives a range a lease, or makes it the tail.
	Set
	// Drop forgets the window. It has no range.
	Drop
)

// A Change says what a range is from now on.
type Change struct {
	Op Op
	Range
}

// Finish is the change by which the offsets from up to to are done.
func Finish(from, to int64) Change { return Change{Done, Range{From: from, To: to}} }

// Restart has a group go on from an offset, with no lease.
func Restart(offset int64) []Change {
	changes := []Change{{Set, Range{From: offset, To: End}}}
	if offset > 0 {
		changes = append(changes, Finish(0, offset))
	}
	return changes
}

// IsValid reports whether Parse would take the change back. Any other would break a window.
func (c Change) IsValid() bool {
	switch {
	case c.Op == Drop:
		return true
	case c.Op > Drop || c.From < 0 || c.From >= c.To:
		return false
	}
	return !c.IsTail() || c.Op == Set && c.Lease == Lease{}
}

// The sizes of a change in the log.
const (
	doneSize = 17
	// MaxSize is that of a Set.
	MaxSize = doneSize + 20
)

var (
	be           = binary.BigEndian
	errMalformed = errors.New("a change of leases is malformed")
)

// AppendTo appends the change as the log has it.
func (c Change) AppendTo(b []byte) []byte {
	b = append(b, byte(c.Op))
	if c.Op != Drop {
		b = be.AppendUint64(be.AppendUint64(b, uint64(c.From)), uint64(c.To))
	}
	if c.Op == Set {
		b = be.AppendUint32(be.AppendUint64(be.AppendUint64(b, uint64(c.LeasedAt)), uint64(c.Deadline)), uint32(c.Attempts))
	}
	return b
}

// Parse reads the first change in b, which is not empty.
func Parse(b []byte) (c Change, rest []byte, err error) {
	switch c.Op = Op(b[0]); {
	case c.Op == Drop:
		return c, b[1:], nil
	case c.Op == Done && len(b) >= doneSize:
		rest = b[doneSize:]
	case c.Op == Set && len(b) >= MaxSize:
		c.Lease = Lease{LeasedAt: int64(be.Uint64(b[17:])), Deadline: int64(be.Uint64(b[25:])), Attempts: int32(be.Uint32(b[33:]))}
		rest = b[MaxSize:]
	default:
		return c, nil, errMalformed
	}
	c.From, c.To = int64(be.Uint64(b[1:])), int64(be.Uint64(b[9:]))
	if !c.IsValid() {
		return c, nil, errMalformed
	}
	return c, rest, nil
}
