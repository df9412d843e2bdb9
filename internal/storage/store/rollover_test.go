package store

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// BenchmarkRolloverAndDeletion compares the p99.9 of durable appends while
// segments change hands or are freed with that of all other appends in the same
// run. Each round submits 64 messages of 1 KiB and waits for them. Run it with -benchtime 1x.
func BenchmarkRolloverAndDeletion(b *testing.B) {
	const (
		segmentSize = 64 << 20
		// busy covers the handover, and the expiry and preparation that follow it.
		busy = 50 * time.Millisecond
	)
	dir, messages := b.TempDir(), make([]record.Message, 64)
	for i := range messages {
		messages[i].Body = make([]byte, 1024)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(messages[i].Body)
	}
	latencies := map[string][]time.Duration{}
	write := func(retained, written int64) {
		s, err := Open(dir, Options{SegmentSize: segmentSize, RetentionSize: retained * segmentSize})
		must(b, err)
		defer func() { must(b, s.Close()) }()
		t, err := s.Catalog().CreateTopic(b.Context(), "t", 1, nil)
		must(b, err)
		var deleting atomic.Bool
		go func() {
			for ; s.background.Err() == nil; time.Sleep(20 * time.Millisecond) {
				spares, _ := filepath.Glob(dir + "/commitlog/*.spare")
				deleting.Store(len(spares) > 1)
			}
		}()
		var rolledAt time.Time
		for current, last := s.Stats().LogEnd/segmentSize, s.Stats().LogEnd/segmentSize+written; current < last; {
			began := time.Now()
			receipt, err := t.Queues()[0].Submit(b.Context(), messages)
			must(b, err)
			must(b, s.Await(b.Context(), receipt))
			if segment := receipt.LogOffset / segmentSize; segment != current {
				current, rolledAt = segment, began
			}
			phase := "rest"
			if deleting.Load() {
				phase = "deletion"
			} else if began.Sub(rolledAt) < busy {
				phase = "rollover"
			}
			latencies[phase] = append(latencies[phase], time.Since(began))
		}
	}
	write(24, 24)  // fresh segments
	write(12, 104) // half of them are deleted, and the others reused
	p999 := func(phase string) float64 {
		slices.Sort(latencies[phase])
		return latencies[phase][len(latencies[phase])*999/1000].Seconds() * 1000
	}
	b.ReportMetric(p999("rest"), "p99.9-ms-rest")
	for _, phase := range []string{"rollover", "deletion"} {
		b.ReportMetric(p999(phase)/p999("rest"), phase+"/rest")
		b.ReportMetric(float64(len(latencies[phase])), phase+"-samples")
	}
}
