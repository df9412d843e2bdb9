//go:build !race

package store

import (
	"testing"

	"github.com/uringmq/uringmq/internal/storage/record"
)

func TestSubmitAndReadDoNotAllocate(t *testing.T) {
	s, err := Open(t.TempDir(), Options{SegmentSize: 16 << 20})
	must(t, err)
	ctx := t.Context()
	topic, err := s.Catalog().CreateTopic(ctx, "t", 1, nil)
	must(t, err)
	q, body, properties := topic.Queues()[0], []byte("body"), record.AppendLabels(nil, "tag", []string{"key"})
	var out Records
	read := 0
	const runs = 200
	allocations := testing.AllocsPerRun(runs, func() {
		// The literals must stay on the stack too.
		receipt, _ := q.Submit(ctx, []record.Message{{Body: body, Properties: properties}, {Body: body}})
		_ = s.Await(ctx, receipt)
		_ = q.Read(ctx, receipt.QueueOffset, ReadLimits{}, []int32{record.TagCode([]byte("tag"))}, &out)
		read += len(out.List)
	})
	if allocations != 0 || read != runs+1 {
		t.Errorf("%v allocations for each append and read, and %d messages read", allocations, read)
	}
	out.Release()
	must(t, s.Close())
}
