package store

import (
	"context"
	"strconv"
	"strings"
)

// UndecidedTopic has the messages of the transactions that were given up.
const UndecidedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"

// rolledBackPrefix starts that topic's keys "rolledback/<handle>". A rollback leaves no message
// by which it could be found, so this keeps a transaction that was given up from coming back after one.
// The value is the log offset of its message in the topic.
const rolledBackPrefix = "rolledback/"

func rolledBackKey(handle int64) string { return rolledBackPrefix + strconv.FormatInt(handle, 10) }

// IsRolledBack reports whether a transaction that was given up has been rolled back since.
func (t *Transactions) IsRolledBack(handle int64) bool {
	topic, err := t.catalog.topic(UndecidedTopic)
	if err != nil {
		return false
	}
	_, marked := t.catalog.stateValue(topic, rolledBackKey(handle))
	return marked
}

// NoteRollback must come before the rollback of a half message. It does nothing unless that transaction was once given up.
func (t *Transactions) NoteRollback(ctx context.Context, handle int64, uniqueKey []byte) error {
	topic, logOffset, err := t.givenUpAt(ctx, handle, uniqueKey)
	if topic == nil {
		return err
	}
	changes := []Change{{Key: rolledBackKey(handle), Value: strconv.FormatInt(logOffset, 10)}}
	start := t.log.Start()
	if t.prunedAt.Swap(start) != start {
		for key, value := range t.state.State(topic) {
			if at, _ := strconv.ParseInt(value, 10, 64); strings.HasPrefix(key, rolledBackPrefix) && at < start {
				changes = append(changes, Change{Key: key, Delete: true})
			}
		}
	}
	_, err = t.state.ChangeState(ctx, topic, changes...)
	return err
}

// givenUpAt finds the message that a transaction became when it was given up. If it never was, the topic is nil.
func (t *Transactions) givenUpAt(ctx context.Context, handle int64, uniqueKey []byte) (_ *Topic, logOffset int64, err error) {
	topic, err := t.catalog.topic(UndecidedTopic)
	if err != nil {
		return nil, 0, nil
	}
	var out Records
	defer out.Release()
	if err := topic.Settlement(ctx, handle, uniqueKey, 0, &out); err != nil || len(out.List) == 0 {
		return nil, 0, err
	}
	return topic, out.List[0].LogOffset(), nil
}

// awaitsRedrive reports whether a transaction was given up, and can still be committed.
func (t *Transactions) awaitsRedrive(ctx context.Context, handle int64, uniqueKey []byte) (bool, error) {
	topic, _, err := t.givenUpAt(ctx, handle, uniqueKey)
	return topic != nil && !t.IsRolledBack(handle), err
}
