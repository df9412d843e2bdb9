package crash

import (
	"bytes"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	popGroup = "pop"
	// A window of manyLeases takes several frames of a snapshot, between which a crash can come.
	fewLeases, manyLeases = 24, 500
	// maxChanges fit in one frame.
	maxChanges = 200
)

// The model has a window among its topic's state, as one character for each offset: one of these, or a letter for a lease.
const (
	offsetDone  = '.'
	offsetFresh = '-'
)

func windowName(q *store.Queue) string { return fmt.Sprint("window/", q.ID()) }

func leaseOf(letter byte) lease.Lease {
	return lease.Lease{LeasedAt: int64(letter), Deadline: int64(letter) << 40, Attempts: int32(letter) + 1}
}

// changeWindow returns a window of the model after changes. The empty string is none.
func (w *world) changeWindow(window string, changes []lease.Change) string {
	offsets := []byte(window)
	for _, c := range changes {
		if len(offsets) == 0 {
			offsets = bytes.Repeat([]byte{offsetFresh}, w.leasedOffsets)
		}
		letter := byte(c.LeasedAt)
		switch {
		case c.Op == lease.Drop:
			offsets = nil
		case c.Op == lease.Done:
			letter = offsetDone
		case c.Lease == lease.Lease{}:
			letter = offsetFresh
		case c.Lease != leaseOf(letter):
			w.fail("nobody was given the lease %+v", c)
		}
		for offset := c.From; offset < min(c.To, int64(len(offsets))); offset++ {
			offsets[offset] = letter
		}
	}
	return string(offsets)
}

func (w *world) addWindows(t *store.Topic, state map[string]string) {
	for _, window := range w.store.Leases().Windows() {
		if window.Queue.Topic() != t {
			continue
		}
		state[windowName(window.Queue)] = w.changeWindow("", window.Changes)
		if w.store.Recovery().Rebuilt && w.store.Stats().LogStart > 0 {
			w.tally["windows rebuilt from an expired log"]++
		}
	}
}

func (w *world) someLeaseChanges() (changes []lease.Change) {
	size := int64(w.leasedOffsets)
	if w.oneIn(30) {
		return []lease.Change{{Op: lease.Drop}}
	}
	if w.oneIn(30) {
		return lease.Restart(w.Int64N(size))
	}
	for range 1 + w.IntN(min(w.leasedOffsets/4, maxChanges)) {
		from := w.Int64N(size)
		change := lease.Finish(from, min(from+1+w.Int64N(3), size))
		if !w.oneIn(3) {
			change.Op, change.Lease = lease.Set, leaseOf('a'+byte(w.IntN(26)))
		}
		changes = append(changes, change)
	}
	return changes
}

func (w *world) changeLeases() {
	name, q, _ := w.someQueue()
	changes := w.someLeaseChanges()
	var submitted store.Receipt
	if !w.attempt(func() (err error) {
		submitted, err = w.store.Leases().Submit(w.ctx, popGroup, q, changes...)
		return err
	}) {
		return
	}
	w.tally["changes of leases"]++
	window := w.changeWindow(w.history.now[name].state[windowName(q)], changes)
	w.submitted(submitted, func(m model) {
		m[name].state[windowName(q)] = window
		if window == "" {
			delete(m[name].state, windowName(q))
		}
	})
}

// commitOverLeases is a program that takes a store over from its broker. Its commit must replace the window in one step.
func (w *world) commitOverLeases() {
	name, q, messages := w.someQueue()
	window := w.history.now[name].state[windowName(q)]
	if window == "" || !w.oneIn(3) || !w.attempt(func() error { return w.store.Sync(w.ctx) }) {
		return
	}
	w.history.promiseDurable(len(w.history.events))
	firstNotDone := len(window) - len(strings.TrimLeft(window, string(offsetDone)))
	commit := store.Commit{Group: popGroup, Queue: q, To: max(int64(firstNotDone), w.history.now.position(popGroup, q))}
	for range 2 { // The second comes before the first is applied.
		commit.From, commit.To = commit.To, pick(w, 0, w.Int64N(int64(len(messages))+1))
		var submitted store.Receipt
		if !w.attempt(func() (err error) {
			submitted, err = w.store.Submit(w.ctx, store.Update{Commits: []store.Commit{commit}})
			return err
		}) {
			return
		}
		w.tally["commits over leases"]++
		position := strconv.FormatInt(commit.To, 10)
		w.submitted(submitted, func(m model) {
			m[name].state[q.OffsetKey(popGroup)] = position
			delete(m[name].state, windowName(q))
		})
	}
}

// checkFeatureBit holds a store without leases or recalls to the first release's format.
func (w *world) checkFeatureBit() {
	switch isExtended := w.store.Replication().IsExtended(); {
	case isExtended && w.leasedOffsets == 0 && !w.hasRecalls:
		w.fail("the store has the feature bit, but has used no feature")
	case !isExtended && len(w.store.Leases().Windows()) > 0:
		w.fail("the store has leases, but no feature bit")
	}
}

// noteCrashInSnapshot looks at all goroutines, since the one that crashes only writes what another has appended.
func (w *world) noteCrashInSnapshot() {
	buffer := make([]byte, 64<<10)
	for stack := range bytes.SplitSeq(buffer[:runtime.Stack(buffer, true)], []byte("\n\n")) {
		if bytes.Contains(stack, []byte("(*snapshotter).append")) && bytes.Contains(stack, []byte("appendDurably")) {
			w.tally["crashes in a snapshot of leases"]++
		}
	}
}
