//go:build !race

// The race detector makes sync.Pool drop items on purpose.

package engine_test

import (
	"testing"

	"github.com/uringmq/uringmq/engine"
)

func TestAppendAndTailReadDoNotAllocate(t *testing.T) {
	f := newFixture(t, engine.Options{SegmentSize: 16 << 20})
	ctx, q, message := t.Context(), f.queues[0], numbered(0, 3)
	options := engine.ReadOptions{Tags: []string{message.Tag}}
	var records engine.Records
	defer records.Release()
	read := 0
	allocations := testing.AllocsPerRun(1000, func() {
		offset, _ := q.Append(ctx, message)
		_ = q.Read(ctx, offset, options, &records)
		for r := range records.All() {
			read += len(r.Body())
		}
	})
	if stats := f.Stats(); allocations != 0 || read != 1001*len(message.Body) || stats.MappedReads+stats.DirectReads != 0 {
		t.Errorf("%v allocations for each message, %d bytes read, %+v", allocations, read, stats)
	}
}
