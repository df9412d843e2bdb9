package store

import (
	"cmp"
	"sync"

	"github.com/tidwall/btree"

	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/segment"
)

// leaseTable is the derived structure of POP: a window for each group and queue that has had a change.
// Only the goroutine that applies frames changes it.
type leaseTable struct {
	memoryOnly
	mu      sync.Mutex
	windows *btree.BTreeG[storedWindow]
	// copies counts the calls of copy. A window from before the last one is shared, and is copied before it changes.
	copies int64
	// snapshotBytes is an upper bound on the log that a snapshot of the windows takes.
	snapshotBytes int64
}

// A windowKey can name a topic or a queue whose own frame has expired, and is yet to come in a snapshot.
type windowKey struct {
	topic, queue uint32
	group        string
}

type storedWindow struct {
	windowKey
	lease.Window
	copies int64
}

func (w storedWindow) snapshotSize() int64 {
	const perWindow = segment.BatchHeaderSize + 2*segment.FrameHeaderSize + windowKeySize
	return int64(perWindow+len(w.group)+w.Len()*2*lease.MaxSize) * 3 / 2
}

func newLeaseTable() *leaseTable {
	return &leaseTable{windows: newTree(func(a, b storedWindow) bool {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.queue, b.queue), cmp.Compare(a.group, b.group)) < 0
	})}
}

func (*leaseTable) kinds() []segment.Kind { return []segment.Kind{kindLeases, kindTopicDeleted} }

func (t *leaseTable) apply(f *frame) error {
	if f.Kind() == kindTopicDeleted { // dropTopic is not called for a topic that the catalog does not know
		t.dropTopicID(f.Topic())
		return nil
	}
	return t.change(f.Topic(), f.Payload())
}

func (t *leaseTable) change(topic uint32, payload []byte) error {
	key, changes, err := parseWindowKey(topic, payload)
	t.mu.Lock()
	defer t.mu.Unlock()
	for err == nil && len(changes) > 0 {
		var c lease.Change
		switch c, changes, err = lease.Parse(changes); {
		case err != nil:
		case c.Op == lease.Drop:
			t.drop(key)
		default:
			w := t.writable(key)
			t.snapshotBytes -= w.snapshotSize()
			w.Apply(c, nil)
			t.snapshotBytes += w.snapshotSize()
		}
	}
	return err
}

func (t *leaseTable) writable(key windowKey) storedWindow {
	w, known := t.windows.Get(storedWindow{windowKey: key})
	switch {
	case !known:
		w = storedWindow{key, lease.NewWindow(), t.copies}
		t.snapshotBytes += w.snapshotSize()
	case w.copies != t.copies:
		w.Window, w.copies = w.Copy(), t.copies
	default:
		return w
	}
	t.windows.Set(w)
	return w
}

func (t *leaseTable) drop(key windowKey) {
	if w, known := t.windows.Delete(storedWindow{windowKey: key}); known {
		t.snapshotBytes -= w.snapshotSize()
	}
}

func (t *leaseTable) dropTopic(topic *Topic) { t.dropTopicID(topic.id) }

func (t *leaseTable) dropTopicID(topic uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var keys []windowKey
	t.windows.Ascend(storedWindow{windowKey: windowKey{topic: topic}}, func(w storedWindow) bool {
		if w.topic == topic {
			keys = append(keys, w.windowKey)
		}
		return w.topic == topic
	})
	for _, key := range keys {
		t.drop(key)
	}
}

// A leaseCopy is all the windows at one log offset. They may be read, but neither changed nor copied.
type leaseCopy struct{ *btree.BTreeG[storedWindow] }

// copy takes constant time.
func (t *leaseTable) copy() leaseCopy {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.copies++
	return leaseCopy{t.windows.Copy()}
}

func (c leaseCopy) frames() (frames []control) {
	for w := range c.Scan {
		frames = append(frames, leaseFrames(w.windowKey, w.Changes())...)
	}
	return frames
}

// storedLeases is a frame of a snapshot, as a checkpoint keeps it.
type storedLeases struct {
	Topic   uint32
	Payload []byte
}

func (t *leaseTable) checkpoint(c *checkpoint) func() error {
	copied := t.copy()
	return func() error {
		for _, f := range copied.frames() {
			c.Leases = append(c.Leases, storedLeases{f.topic, f.payload})
		}
		return nil
	}
}

func (t *leaseTable) restore(c *checkpoint) {
	for _, f := range c.Leases {
		_ = t.change(f.Topic, f.Payload) // they have passed the checkpoint's checksum
	}
}

// windowKeySize is that of a queue id and the length of a group's name.
const windowKeySize = 5

func leaseFrames(key windowKey, changes []lease.Change) (frames []control) {
	for len(changes) > 0 {
		count := min(len(changes), maxControlPayload/lease.MaxSize)
		b := make([]byte, 0, windowKeySize+len(key.group)+count*lease.MaxSize)
		b = append(append(be.AppendUint32(b, key.queue), byte(len(key.group))), key.group...)
		for _, c := range changes[:count] {
			b = c.AppendTo(b)
		}
		frames, changes = append(frames, control{kindLeases, key.topic, b}), changes[count:]
	}
	return frames
}

func parseWindowKey(topic uint32, b []byte) (key windowKey, rest []byte, err error) {
	if len(b) < windowKeySize || len(b) < windowKeySize+int(b[4]) {
		return key, nil, errShortPayload
	}
	end := windowKeySize + int(b[4])
	return windowKey{topic, be.Uint32(b), string(b[windowKeySize:end])}, b[end:], nil
}
