package engine_test

import (
	"testing"
	"time"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// importedFixture is a stopped fixture whose queues have the numbered messages below end, a year old, but for those left out.
func importedFixture(t *testing.T, end int64, leftOut map[int64]bool) *fixture {
	f := newFixture(t, engine.Options{})
	f.close()
	f.dir = t.TempDir()
	ctx, storeTime := t.Context(), time.Now().AddDate(-1, 0, 0).UnixMilli()
	must(t, store.Import(f.dir, store.Options{SegmentSize: f.options.SegmentSize}, store.ImportSource{}, func(im *store.Importer) error {
		topic, err := im.Store.Catalog().CreateTopic(ctx, "t", fixtureQueues, nil)
		must(t, err)
		for offset := range end {
			for id, q := range topic.Queues() {
				if m := numbered(id, offset); leftOut[offset] {
					must(t, im.SkipTo(ctx, q, offset+1))
				} else {
					must(t, im.Append(ctx, q, record.Message{Body: m.Body, Properties: record.AppendLabels(nil, m.Tag, m.Keys)}, storeTime))
				}
			}
		}
		return nil
	}))
	return f
}

func TestByDefaultNothingExpires(t *testing.T) {
	f := importedFixture(t, 500, nil)
	f.open().fill(500, 1500) // each new segment is a round of retention
	f.close()
	if oldest := f.open().oldest(); oldest != 0 {
		t.Errorf("the queue starts at %d", oldest)
	}
}
