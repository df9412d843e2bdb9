package store

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
	"github.com/uringmq/uringmq/test/harness"
)

const repairedMessages = 300

func compressibleBody(i, size int) []byte {
	body := fmt.Appendf(nil, "%08d", i)
	random := rand.New(rand.NewPCG(uint64(i), 0))
	for len(body) < size {
		body = append(body, bytes.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN(12))...)
	}
	return body[:size]
}

// fillForRepair stores a topic, a timer, and then messages.
func fillForRepair(tb testing.TB, dir string, options Options, count, size int) {
	ctx := tb.Context()
	s, err := Open(dir, options)
	must(tb, err)
	topic, err := s.Catalog().CreateTopic(ctx, "t", 1, []byte("settings"))
	must(tb, err)
	q := topic.Queues()[0]
	receipt, err := q.Schedule(ctx, &record.Message{Body: []byte("timer")}, time.Now().Add(time.Hour).UnixMilli())
	for i := 0; i < count && err == nil; i++ {
		if receipt, err = q.Submit(ctx, []record.Message{{Body: compressibleBody(i, size)}}); err == nil && i%8 == 0 {
			err = s.Await(ctx, receipt)
		}
	}
	must(tb, err)
	must(tb, s.Await(ctx, receipt))
	must(tb, s.Close())
}

func repairedFrom(peer *Store) Replication {
	ask := func(_ context.Context, w RepairRequest) ([]byte, error) { return peer.Repair().ReadForPeer(w) }
	return Replication{Peers: func() []Peer { return []Peer{{"peer", ask}} }}
}

// readableCount checks each message that a consumer gets.
func readableCount(tb testing.TB, s *Store, size int) (count int) {
	var out Records
	defer out.Release()
	for _, topic := range s.Topics() {
		q := topic.Queues()[0]
		for from := int64(0); from < q.Visible(); from = out.Next {
			must(tb, q.Read(tb.Context(), from, ReadLimits{}, nil, &out))
			for _, r := range out.List {
				count++
				if !bytes.Equal(r.Body(), compressibleBody(int(r.QueueOffset()), size)) {
					tb.Fatalf("offset %d has another body", r.QueueOffset())
				}
			}
		}
	}
	return count
}

// The power is cut inside each call of a repair in turn. That must cost no sound message, and the next start must finish the job.
func TestRepairSurvivesAPowerCutAnywhere(t *testing.T) {
	for _, compression := range segment.Compressions {
		t.Run(string(compression), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { repairUnderPowerCuts(t, compression) })
		})
	}
}

func repairUnderPowerCuts(t *testing.T, compression segment.Compression) {
	options := func(p *simdisk.Process, r Replication) Options {
		return Options{Disk: p.Disk(), SegmentSize: 256 << 10, Compression: compression, Replication: r, Memory: MinMemory, BufferSize: 1, ReadCacheSize: 1}
	}
	sound := simdisk.New(1)
	fillForRepair(t, "/", options(sound.Boot(), Replication{}), repairedMessages, 1000)
	damaged := sound.Snapshot(2)
	damaged.Damage(segment.DirName, func(name string, data []byte) {
		if name == disk.NumberedName(0) {
			clear(data[segment.HeaderSize:][:2000]) // the topic, the timer and the first messages
			data[20_000] ^= 1
		}
	})
	p := damaged.Boot()
	must(t, p.RemoveAll(checkpointName))
	must(t, p.SyncDir("/"))
	alone := func(d *simdisk.Device) int {
		s, err := Open("/", options(d.Snapshot(3).Boot(), Replication{}))
		must(t, err)
		defer func() { must(t, s.Close()) }()
		return readableCount(t, s, 1000)
	}
	before := alone(damaged)
	peer, err := Open("/", options(sound.Boot(), Replication{}))
	must(t, err)
	defer func() { must(t, peer.Close()) }()
	follows := repairedFrom(peer)
	follows.Follows = true

	cuts := 0
	for finished := false; !finished; cuts++ {
		device := damaged.Snapshot(uint64(cuts))
		p := device.Boot()
		// The plan starts with the repair, not with the recovery before it.
		planned := follows
		plan := sync.OnceFunc(func() { p.KillAfter(cuts+1, func(simdisk.Call) {}) })
		planned.Peers = func() []Peer {
			plan()
			return follows.Peers()
		}
		s, err := Open("/", options(p, planned))
		must(t, err)
		time.Sleep(100 * time.Millisecond)
		finished = !p.Dead()
		device.PowerCut()
		_ = s.Close() // its disk is gone
		if got := alone(device); got < before {
			t.Fatalf("a cut in call %d leaves %d of %d messages", cuts, got, before)
		}

		s, err = Open("/", options(device.Boot(), follows))
		must(t, err)
		time.Sleep(100 * time.Millisecond)
		must(t, s.Close())
		s, err = Open("/", options(device.Boot(), Replication{}))
		must(t, err)
		timers, _ := s.Pending()
		if got := readableCount(t, s, 1000); got != repairedMessages || timers.Count != 1 || string(s.Topics()[0].Settings()) != "settings" || s.Stats().Damaged > 0 {
			t.Fatalf("after a cut in call %d there are %d messages, %d timers and %d damaged ranges", cuts, got, timers.Count, s.Stats().Damaged)
		}
		must(t, s.Close())
	}
	if cuts < 10 || before == repairedMessages {
		t.Errorf("%d cuts, and %d messages were sound", cuts, before)
	}
}

// damagedPair returns a directory with a zeroed range in its first segment, and an open copy without.
func damagedPair(tb testing.TB, options Options, count, size int, position, length int64) (dir string, peer *Store) {
	dir, other := tb.TempDir(), tb.TempDir()
	fillForRepair(tb, dir, options, count, size)
	must(tb, os.CopyFS(other, os.DirFS(dir)))
	zeroFirstSegment(tb, dir, position, length)
	peer, err := Open(other, options)
	must(tb, err)
	tb.Cleanup(func() { must(tb, peer.Close()) })
	return dir, peer
}

func zeroFirstSegment(tb testing.TB, dir string, position, length int64) {
	file, err := os.OpenFile(filepath.Join(dir, segment.DirName, disk.NumberedName(0)), os.O_WRONLY, 0)
	must(tb, err)
	info, err := file.Stat()
	must(tb, err)
	_, err = file.WriteAt(make([]byte, min(length, info.Size()-position)), position)
	must(tb, err)
	must(tb, file.Sync())
	must(tb, file.Close())
}

func TestTheScrubFindsWhatNobodyReads(t *testing.T) {
	options := Options{SegmentSize: 256 << 10, Compression: segment.S2}
	dir, peer := damagedPair(t, options, repairedMessages, 1000, 20_000, 100)
	options.ScrubRate, options.ScrubPause = 1<<30, time.Millisecond

	options.Damage = new(DamageCounts)
	s, err := Open(dir, options)
	must(t, err)
	harness.Eventually(t, "a lone store is scrubbed twice", func() bool { return options.Damage.ScrubPasses.Load() >= 2 })
	if found := options.Damage.Found.Load(); found == 0 || s.Stats().Damaged != int(found) {
		t.Errorf("found %d ranges, and %d are known", found, s.Stats().Damaged)
	}
	must(t, s.Close())

	options.Damage, options.Replication = new(DamageCounts), repairedFrom(peer)
	s, err = Open(dir, options)
	must(t, err)
	harness.Eventually(t, "a replica is repaired", func() bool { return options.Damage.Repaired.Load() > 0 && s.Stats().Damaged == 0 })
	must(t, s.Close())
	if report, err := Backup(t.Context(), dir, t.TempDir(), BackupOptions{}); err != nil || len(report.Damage) > 0 || report.Messages != repairedMessages {
		t.Errorf("its backup has %+v (%v)", report, err)
	}
}

func TestZerosFromInsideABatchToTheSegmentsEndAreRepairedWhole(t *testing.T) {
	options := Options{SegmentSize: 256 << 10}
	dir, peer := damagedPair(t, options, repairedMessages, 1000, 20_000, 256<<10)
	options.ScrubRate, options.ScrubPause, options.Replication, options.Damage = 1<<30, time.Millisecond, repairedFrom(peer), new(DamageCounts)
	s, err := Open(dir, options)
	must(t, err)
	harness.Eventually(t, "all is repaired", func() bool { return options.Damage.ScrubPasses.Load() > 0 && !s.Repair().Needed() })
	must(t, s.Close())
	if report, err := Verify(t.Context(), dir, Options{}, nil); err != nil || len(report.Damage) > 0 {
		t.Errorf("it still has %v (%v)", report.Damage, err)
	}
}

func TestServingALongRangeFindsNoDamageInASoundCopy(t *testing.T) {
	const count, size = 30, 522_000 // a response of 8 MiB ends in a batch's padding
	options, dir, other := Options{SegmentSize: 32 << 20}, t.TempDir(), t.TempDir()
	s, err := Open(dir, options)
	must(t, err)
	topic, err := s.Catalog().CreateTopic(t.Context(), "t", 1, nil)
	must(t, err)
	for i := range count {
		receipt, err := topic.Queues()[0].Submit(t.Context(), []record.Message{{Body: compressibleBody(i, size)}})
		must(t, err)
		must(t, s.Await(t.Context(), receipt))
	}
	must(t, s.Close())
	must(t, os.CopyFS(other, os.DirFS(dir)))
	zeroFirstSegment(t, dir, 20_000, 12<<20)
	options.Peers = func() []Peer { return nil }
	peer, err := Open(other, options)
	must(t, err)
	defer func() { must(t, peer.Close()) }()
	options.Peers = func() []Peer {
		return []Peer{{"master", func(ctx context.Context, w RepairRequest) ([]byte, error) {
			if err := peer.Repair().RepairForPeer(ctx, w); err != nil {
				return nil, err
			}
			return peer.Repair().ReadForPeer(w)
		}}}
	}
	options.ScrubRate, options.Damage = 1<<30, new(DamageCounts)
	s, err = Open(dir, options)
	must(t, err)
	defer func() { must(t, s.Close()) }()
	harness.Eventually(t, "all is repaired", func() bool { return options.Damage.Repaired.Load() > 0 && !s.Repair().Needed() })
	if got := readableCount(t, s, size); got != count || peer.Stats().Damaged > 0 {
		t.Errorf("a consumer gets %d messages, and the peer has %d damaged ranges", got, peer.Stats().Damaged)
	}
}

func TestRepairUndoesTheGapsOfARebuild(t *testing.T) {
	options := Options{SegmentSize: 256 << 10}
	dir, peer := damagedPair(t, options, repairedMessages, 1000, 20_000, 4096)
	_, err := Rebuild(t.Context(), dir, options, nil)
	must(t, err)
	options.ScrubRate, options.ScrubPause, options.Replication = 1<<30, time.Millisecond, repairedFrom(peer)
	s, err := Open(dir, options)
	must(t, err)
	// The damage can span two batches, and the store may be closed between their repairs.
	for isStale := true; isStale; isStale = s.Repair().Needed() {
		<-s.Repair().Stale()
		must(t, s.Close())
		s, err = Open(dir, options)
		must(t, err)
	}
	if got := readableCount(t, s, 1000); got != repairedMessages {
		t.Errorf("a consumer gets %d messages", got)
	}
	must(t, s.Close())
}

func TestNothingIsServedFromAnotherHistory(t *testing.T) {
	options := Options{SegmentSize: 256 << 10}
	dir, peer := damagedPair(t, options, 10, 1000, 0, 0)
	s, err := Open(dir, options)
	must(t, err)
	defer func() { must(t, s.Close()) }()
	fork := s.Replication().Committed()
	for _, each := range []*Store{s, peer} {
		receipt, err := each.Topics()[0].Queues()[0].Submit(t.Context(), []record.Message{{Body: []byte(each.Dir())}})
		must(t, err)
		must(t, each.Await(t.Context(), receipt))
	}
	want := RepairRequest{Range: segment.Range{From: fork - 100, To: s.Replication().Committed()}, History: s.Replication().History()}
	if b, err := peer.Repair().ReadForPeer(want); err != nil || len(b) != 100 {
		t.Errorf("it serves %d bytes, of which 100 are shared (%v)", len(b), err)
	}
}

// BenchmarkRepair times the repair of a whole segment of 64 MiB, and of one block, from a copy on the same disk.
func BenchmarkRepair(b *testing.B) {
	const span, size = 64 << 20, 16 << 10
	for _, compression := range []segment.Compression{segment.Off, segment.S2} {
		for _, length := range []int64{disk.BlockSize, span} {
			b.Run(fmt.Sprintf("%s/%d", compression, length), func(b *testing.B) {
				for range b.N {
					b.StopTimer()
					options := Options{SegmentSize: span, Compression: compression}
					dir, peer := damagedPair(b, options, span/size+10, size, 16*disk.BlockSize, length)
					options.Replication, options.Damage = repairedFrom(peer), new(DamageCounts)
					s, err := Open(dir, options)
					must(b, err)
					holes, err := s.repairer.holesIn(0, segment.Range{To: span})
					must(b, err)
					b.StartTimer()
					for _, hole := range holes {
						s.damage.add(hole, byScan)
					}
					for s.Repair().Needed() {
						time.Sleep(time.Millisecond)
					}
					b.StopTimer()
					b.ReportMetric(float64(options.Damage.RepairedBytes.Load()), "repaired-bytes")
					if got := readableCount(b, s, size); got != span/size+10 {
						b.Fatalf("a consumer gets %d messages", got)
					}
					must(b, s.Close())
				}
			})
		}
	}
}

// BenchmarkScrubCost sends with 64 in flight to one store that is opened with and without the default scrub in turn.
func BenchmarkScrubCost(b *testing.B) {
	const turn = 2 * time.Second
	dir, body := b.TempDir(), compressibleBody(0, 1024)
	options := Options{SegmentSize: 64 << 20, RetentionSize: 512 << 20, ScrubPause: time.Millisecond, Damage: new(DamageCounts)}
	fillForRepair(b, dir, options, 4096, 16<<10)
	var sent [2]atomic.Int64
	for i := 0; b.Loop(); i++ {
		for _, scrubs := range []int{i % 2, 1 - i%2} {
			options.ScrubRate = int64(scrubs) * DefaultScrubRate
			s, err := Open(dir, options)
			must(b, err)
			q, end := s.Topics()[0].Queues()[0], time.Now().Add(turn)
			var senders sync.WaitGroup
			for range 64 {
				senders.Go(func() {
					for time.Now().Before(end) {
						receipt, err := q.Submit(b.Context(), []record.Message{{Body: body}})
						if err == nil && s.Await(b.Context(), receipt) == nil {
							sent[scrubs].Add(1)
						}
					}
				})
			}
			senders.Wait()
			must(b, s.Close())
		}
	}
	seconds := float64(b.N) * turn.Seconds()
	b.ReportMetric(float64(sent[0].Load())/seconds, "msg/s")
	b.ReportMetric(float64(sent[1].Load())/float64(sent[0].Load()), "with/without")
	b.ReportMetric(float64(options.Damage.ScrubbedBytes.Load())/seconds/(1<<20), "scrubbed-MiB/s")
}
