package dedup

import (
	"strconv"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func openQueue(t testing.TB) (*store.Store, *store.Queue) {
	s, err := store.Open("/", store.Options{Disk: simdisk.New(1).Boot().Disk(), SegmentSize: 4 << 20, Flush: flush.Sync})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	topic, err := s.Catalog().CreateTopic(t.Context(), "t", 1, nil)
	must(t, err)
	return s, topic.Queues()[0]
}

func TestSendsThatShareAKeyReadLinearlyManyRecords(t *testing.T) {
	const count = 400
	s, q := openQueue(t)
	var w *Window
	offsets := map[int]int64{}
	// Even messages differ in their bodies, and odd ones in a property.
	send := func(n int) {
		t.Helper()
		d := record.Message{Body: []byte(strconv.Itoa(n)), Properties: record.AppendProperty(nil, record.PropertyUniqueKey, "shared")}
		if n%2 == 1 {
			d.Body, d.Properties = nil, record.AppendProperty(d.Properties, "n", d.Body)
		}
		messages := []record.Message{d}
		receipt, originals, err := w.Admit(t.Context(), store.Send{Queue: q, Messages: messages}, func() (store.Receipt, error) { return q.Submit(t.Context(), messages) })
		must(t, err)
		must(t, s.Await(t.Context(), receipt))
		first, isRepeat := offsets[n]
		if isRepeat != (originals != nil) || isRepeat && originals[0].QueueOffset != first {
			t.Fatalf("message %d, a repeat: %v, got %v", n, isRepeat, originals)
		}
		if !isRepeat {
			offsets[n] = receipt.QueueOffset
		}
	}
	reads := func() int64 {
		figures := s.Stats()
		return figures.TailReads + figures.CachedReads + figures.MappedReads + figures.DirectReads
	}
	for _, phase := range []struct {
		name    string
		restart bool
		each    func(i int)
	}{
		{"new messages", true, send},
		{"repeats, newest first", false, func(i int) { send(count - 1 - i) }},
		{"new messages after a restart", true, func(i int) { send(count + i) }},
		{"new messages between repeats", false, func(i int) { send(2*count + i); send(2*count + i - 20) }},
		{"repeats after a restart", true, send},
	} {
		if phase.restart {
			var err error
			w, err = Open(s, time.Hour)
			must(t, err)
		}
		before := reads()
		for i := range count {
			phase.each(i)
		}
		if got := reads() - before; got > 5*count {
			t.Errorf("%d %s read %d records", count, phase.name, got)
		}
	}
}

func BenchmarkAdmitANewMessage(b *testing.B) {
	s, q := openQueue(b)
	w, err := Open(s, time.Hour)
	must(b, err)
	properties := record.Properties("TAGS\x01tag\x02KEYS\x01order-1\x02WAIT\x01true\x02CLUSTER\x01DefaultCluster\x02UNIQ_KEY\x01" + string(make([]byte, 32)))
	send := store.Send{Queue: q, Messages: []record.Message{{Body: make([]byte, 1024), Properties: properties}}}
	b.ReportAllocs()
	for n := int64(1e9); b.Loop(); n++ {
		strconv.AppendInt(properties[:len(properties)-10], n, 10)
		if _, _, err := w.Admit(b.Context(), send, func() (store.Receipt, error) { return store.Receipt{}, nil }); err != nil {
			b.Fatal(err)
		}
	}
}
