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
func (s *Store) IsRolledBack(handle int64) bool {
	t, err := s.Topic(UndecidedTopic)
	if err != nil {
		return false
	}
	_, marked := s.stateValue(t, rolledBackKey(handle))
	return marked
}

// NoteRollback comes before the rollback of a half message. It does nothing unless that was once given up.
func (s *Store) NoteRollback(ctx context.Context, handle int64, uniqueKey []byte) error {
	t, logOffset, err := s.givenUpAt(ctx, handle, uniqueKey)
	if t == nil {
		return err
	}
	changes := []Change{{Key: rolledBackKey(handle), Value: strconv.FormatInt(logOffset, 10)}}
	if start := s.log.Start(); s.rollbacksPruned.Swap(start) != start {
		for key, value := range s.State(t) {
			if at, _ := strconv.ParseInt(value, 10, 64); strings.HasPrefix(key, rolledBackPrefix) && at < start {
				changes = append(changes, Change{Key: key, Delete: true})
			}
		}
	}
	_, err = s.ChangeState(ctx, t, changes...)
	return err
}

// givenUpAt finds the message that a transaction became when it was given up. If it never was, the topic is nil.
func (s *Store) givenUpAt(ctx context.Context, handle int64, uniqueKey []byte) (_ *Topic, logOffset int64, err error) {
	t, err := s.Topic(UndecidedTopic)
	if err != nil {
		return nil, 0, nil
	}
	var out Records
	defer out.Release()
	if err := t.Settlement(ctx, handle, uniqueKey, 0, &out); err != nil || len(out.List) == 0 {
		return nil, 0, err
	}
	return t, out.List[0].LogOffset(), nil
}

// awaitsRedrive reports whether a transaction was given up, and can still be committed.
func (s *Store) awaitsRedrive(ctx context.Context, handle int64, uniqueKey []byte) (bool, error) {
	t, _, err := s.givenUpAt(ctx, handle, uniqueKey)
	return t != nil && !s.IsRolledBack(handle), err
}
