package engine

import (
	"iter"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Records receives the result of a read. The zero value is ready, and reusing
// one saves all allocation. It must not be copied, or shared among goroutines.
//
// Its records are views of the store's memory or of a mapped file. They are
// valid until Release or the next read into it, and must not be changed.
// Holding them never delays an append.
type Records struct {
	inner    store.Records
	tagCodes []int32
}

// strict returns the store's side of r, for a read that steps over no damage unnoticed.
func (r *Records) strict() *store.Records {
	r.inner.Strict = true
	return &r.inner
}

// Len is the number of records.
func (r *Records) Len() int { return len(r.inner.List) }

// All yields the records in order.
func (r *Records) All() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for _, inner := range r.inner.List {
			if !yield(Record{inner}) {
				return
			}
		}
	}
}

// Next is the offset at which to go on after a Queue.Read.
func (r *Records) Next() int64 { return r.inner.Next }

// Release gives the views back. It may be called more than once.
func (r *Records) Release() { r.inner.Release() }

// A Record is a view of a stored message. The strings that it returns are copies.
type Record struct{ inner record.Record }

// Body is valid for as long as the record is.
func (r Record) Body() []byte { return r.inner.Body() }

// Topic is the name of the message's topic.
func (r Record) Topic() string { return string(r.inner.Topic()) }

// Queue is the id of the message's queue.
func (r Record) Queue() int { return int(r.inner.QueueID()) }

// Offset is the message's position in its queue.
func (r Record) Offset() int64 { return r.inner.QueueOffset() }

// LogOffset names the message in the whole store, for Store.ReadAt.
func (r Record) LogOffset() int64 { return r.inner.LogOffset() }

// StoreTime is when the store took the message. It goes back only when a clock that was over a minute ahead is corrected.
func (r Record) StoreTime() time.Time { return time.UnixMilli(r.inner.StoreTime()) }

// Tag is the message's tag, or empty.
func (r Record) Tag() string { return r.Property(record.PropertyTag) }

// Keys are the message's keys.
func (r Record) Keys() []string {
	return strings.FieldsFunc(r.Property(record.PropertyKeys), func(c rune) bool { return c == ' ' })
}

// Property is the value of the named property, or empty.
func (r Record) Property(name string) string { return string(r.inner.Properties().Get(name)) }

// Properties yields the name and value of each property but the tag and the keys.
func (r Record) Properties() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for name, value := range r.inner.Properties().All() {
			if n := string(name); n != record.PropertyTag && n != record.PropertyKeys && !yield(n, string(value)) {
				return
			}
		}
	}
}
