package store

import (
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// Dir is the store's directory.
func (s *Store) Dir() string { return s.dir }

// Options returns those that the store runs with, defaults included.
func (s *Store) Options() Options { return s.options }

// FirstStoreTime reads the store time of the oldest durable message in the log, or 0 if it has none.
func (s *Store) FirstStoreTime(ctx context.Context) (int64, error) {
	if err := s.enter(); err != nil {
		return 0, err
	}
	defer s.leave()
	var first firstMessage
	err := segment.ErrExpired
	for attempts := 0; attempts < maxAttempts && errors.Is(err, segment.ErrExpired); attempts++ {
		err = s.log.Scan(ctx, s.log.Start(), s.pipeline.Committed(), &first)
	}
	if errors.Is(err, errFound) {
		err = nil
	}
	return first.storeTime, err
}

var errFound = errors.New("found")

type firstMessage struct{ storeTime int64 }

func (*firstMessage) Damage(segment.Damage, int64, []byte) {}

func (m *firstMessage) Frame(_ int64, f segment.Frame) error {
	if f.Kind() != kindMessage {
		return nil
	}
	m.storeTime = record.Record(f.Payload()).StoreTime()
	return errFound
}
