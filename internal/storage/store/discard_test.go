package store

import (
	"fmt"
	"sync"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// discarding is a file system whose log takes any write at once, and forgets it.
type discarding struct {
	disk.FS
	results []disk.Result
}

func (d *discarding) NewDriver(int) (disk.Driver, error) { return new(discarding), nil }
func (*discarding) Start() error                         { return nil }
func (*discarding) Close() error                         { return nil }

func (d *discarding) Add(op disk.Op, tag int) error {
	d.results = append(d.results, disk.Result{Tag: tag, N: len(op.Buf)})
	return nil
}

func (d *discarding) Finish(results []disk.Result) ([]disk.Result, error) {
	results, d.results = append(results, d.results...), d.results[:0]
	return results, nil
}

// BenchmarkDiscardingDevice shows what limits appends once the disk does not. The
// queues and the index are still written. Add -mutexprofile or -cpuprofile.
func BenchmarkDiscardingDevice(b *testing.B) {
	for _, size := range []int{128, 1024} {
		for _, producers := range []int{1, 2, 16} {
			b.Run(fmt.Sprintf("%dB/%d-producers", size, producers), func(b *testing.B) { appendToNothing(b, size, producers) })
		}
	}
}

func appendToNothing(b *testing.B, size, producers int) {
	dir := b.TempDir()
	files, _, err := disk.Open(dir, disk.PageCache)
	must(b, err)
	device, err := disk.New(&discarding{FS: files.FS}, disk.PageCache)
	must(b, err)
	s, err := Open(dir, Options{Disk: device, RetentionSize: 3 * DefaultSegmentSize})
	must(b, err)
	t, err := s.Catalog().CreateTopic(b.Context(), "t", 8, nil)
	must(b, err)
	b.SetBytes(int64(size))
	b.ResetTimer()
	var sending sync.WaitGroup
	for range producers {
		sending.Go(func() {
			properties := record.AppendProperty(record.AppendLabels(nil, "TagA", nil), record.PropertyUniqueKey, "7F00000100002A9F0000000000000000")
			messages := []record.Message{{Body: make([]byte, size), Properties: properties}}
			for n := range b.N / producers {
				properties[len(properties)-2], properties[len(properties)-3] = 'A'+byte(n%26), 'A'+byte(n/26%26)
				if _, err := t.Queues()[n%8].Submit(b.Context(), messages); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	sending.Wait()
	must(b, s.Sync(b.Context()))
	b.StopTimer()
	must(b, s.Close())
	must(b, files.Close())
}
