package dedup

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

func TestTheWindowIsExactAcrossTurnsAndPowerCuts(t *testing.T) {
	const length = time.Minute
	synctest.Test(t, func(t *testing.T) {
		device, random, takenAt := simdisk.New(1), rand.New(rand.NewPCG(1, 1)), map[byte]time.Time{}
		for range 3 {
			s, err := store.Open("/", store.Options{Disk: device.Boot().Disk(), SegmentSize: 64 << 10, IndexRunKeys: 8})
			must(t, err)
			topic, err := s.Catalog().CreateTopic(t.Context(), "t", 1, nil)
			must(t, err)
			w, err := Open(s, length)
			must(t, err)
			for range 150 {
				time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
				w.Rotate(time.Now())
				key := 'A' + byte(random.IntN(40))
				messages := []record.Message{{Properties: record.AppendProperty(nil, record.PropertyUniqueKey, []byte{key})}}
				q := topic.Queues()[0]
				receipt, originals, err := w.Admit(t.Context(), store.Send{Queue: q, Messages: messages}, func() (store.Receipt, error) { return q.Submit(t.Context(), messages) })
				must(t, err)
				must(t, s.Await(t.Context(), receipt))
				if age := time.Since(takenAt[key]); (originals != nil) != (age <= length) {
					t.Fatalf("after %v the key %c gave %v", age, key, originals)
				} else if originals == nil {
					takenAt[key] = time.Now()
				}
			}
			device.PowerCut()
			_ = s.Close() // The device refuses all that it tries.
		}
	})
}

func TestTheFilterSparesNearlyEveryLookUp(t *testing.T) {
	f, random, mistaken := new(filter), rand.New(rand.NewPCG(1, 1)), 0
	// Hashes that all fall into a 64th of the blocks load those as six million keys load all.
	next := func() uint64 {
		for {
			if hash := random.Uint64(); hash*0x9E3779B97F4A7C15>>(64-blockBits) < 1<<(blockBits-6) {
				return hash
			}
		}
	}
	for range 6_000_000 >> 6 {
		f.add(next())
	}
	const tries = 100_000
	for range tries {
		if f.has(next()) {
			mistaken++
		}
	}
	if mistaken > tries/2500 {
		t.Errorf("%d of %d new keys were mistaken", mistaken, tries)
	}
}
