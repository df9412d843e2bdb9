// Package dump selects stored messages and describes them as JSON.
package dump

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

// AnyQueue, as Filter.Queue, selects all queues.
const AnyQueue = -1

// A Filter selects the messages that meet all its conditions. An empty name,
// key or time is no condition.
type Filter struct {
	Topic, Key string
	Queue      int
	Offset     int64
	From, To   time.Time
}

// Selects reports whether r passes the filter.
func (f *Filter) Selects(r record.Record) bool {
	return (f.Topic == "" || f.Topic == string(r.Topic())) &&
		(f.Queue == AnyQueue || f.Queue == int(r.QueueID())) &&
		r.QueueOffset() >= f.Offset &&
		r.StoreTime() >= f.From.UnixMilli() &&
		(f.To.IsZero() || r.StoreTime() <= f.To.UnixMilli()) &&
		(f.Key == "" || r.HasKey(f.Key))
}

// ParseTime reads a time with its zone, or Unix milliseconds.
func ParseTime(text string) (time.Time, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	// A shorter number is more likely seconds, or a date, than a time before 1973.
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil && len(text) >= 12 {
		return time.UnixMilli(millis), nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, errors.New("give a time with its zone, like 2026-01-31T09:00:00Z, or Unix milliseconds")
	}
	return t, nil
}

var errEnough = errors.New("wrote as many messages as were asked for")

// Write writes the selected messages of the stopped store in dir, or the first count of them if that is above 0.
// It returns the damage that it skipped.
func Write(ctx context.Context, w io.Writer, dir string, filter Filter, count int, maxBody int64) ([]segment.Damage, error) {
	out := bufio.NewWriter(w)
	lines, written := json.NewEncoder(out), 0
	lines.SetEscapeHTML(false)
	damage, err := store.Walk(ctx, dir, store.Options{}, func(r record.Record) error {
		if !filter.Selects(r) {
			return nil
		}
		written++
		if err := lines.Encode(Describe(r, maxBody)); err != nil || written != count {
			return err
		}
		return errEnough
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return damage, errors.Join(err, out.Flush())
}

// A Message is one line of a dump. Its JSON form is part of the command's interface.
type Message struct {
	Topic      string            `json:"topic"`
	Queue      int32             `json:"queue"`
	Offset     int64             `json:"offset"`
	LogOffset  int64             `json:"log_offset"`
	ID         string            `json:"offset_id"`
	StoreTime  time.Time         `json:"store_time"`
	BornMillis int64             `json:"born_time_ms"`
	BornHost   string            `json:"born_host"`
	Flag       int32             `json:"flag"`
	SysFlag    int32             `json:"sys_flag"`
	Reconsumed int32             `json:"reconsume_times"`
	Properties map[string]string `json:"properties"`
	// Exactly one of Body and BodyBase64 is set.
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"body_base64,omitempty"`
	// BodyError says why BodyBase64 is still compressed.
	BodyError string `json:"body_error,omitempty"`
}

// Describe inflates a compressed body if that gives at most maxBody bytes.
func Describe(r record.Record, maxBody int64) Message {
	m := Message{
		Topic: string(r.Topic()), Queue: r.QueueID(), Offset: r.QueueOffset(), LogOffset: r.LogOffset(),
		ID:        string(record.AppendOffsetID(nil, r.StoreHost(), r.LogOffset())),
		StoreTime: time.UnixMilli(r.StoreTime()).UTC(), BornMillis: r.BornTime(), BornHost: r.BornHost().String(),
		Flag: r.Flag(), SysFlag: r.SysFlag(), Reconsumed: r.Reconsumed(), Properties: map[string]string{},
	}
	for name, value := range r.Properties().All() {
		m.Properties[string(name)] = string(value)
	}
	switch body, err := Inflate(r, maxBody); {
	case err != nil:
		m.BodyBase64, m.BodyError = r.Body(), err.Error()
	case utf8.Valid(body):
		m.Body = new(string(body))
	default:
		m.BodyBase64 = body
	}
	return m
}
