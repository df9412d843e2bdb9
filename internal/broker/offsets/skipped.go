package offsets

import "github.com/uringmq/uringmq/internal/storage/store"

// An offset alone cannot tell a message that a group has consumed from one that it has jumped over.
// So the log also has each group's last jump in a queue, for whoever asks why a message never came.

// noteJump must come before the group's offset is set.
func (t *Table) noteJump(k key, to int64) {
	old, _ := t.committed.get(k)
	from, until := k.queue.Skipped(k.group)
	switch {
	case len(t.committed.byKey) >= MaxOffsets/2: // The rest of the store's keys are for offsets.
	case to > old && old == until:
		t.changes.Add(k.queue.Topic(), k.queue.SkippedChange(k.group, from, to))
	case to > old:
		t.changes.Add(k.queue.Topic(), k.queue.SkippedChange(k.group, old, to))
	case to < until:
		t.changes.Add(k.queue.Topic(), k.queue.SkippedChange(k.group, from, to))
	}
}

// begin gives a group its first offset in a queue.
func (t *Table) begin(k key, offset int64) error {
	if _, err := t.committed.reserve(k.group, k.queue.Topic()); err != nil {
		return err
	}
	t.noteJump(k, offset)
	return t.committed.set(k, offset)
}

func clearSkipped(changes *store.StateBuffer, k key) {
	if from, to := k.queue.Skipped(k.group); from < to {
		changes.Add(k.queue.Topic(), k.queue.SkippedChange(k.group, 0, 0))
	}
}
