package flush

import (
	"runtime"
	"slices"

	"github.com/uringmq/uringmq/segment"
)

// maxCompressors is enough goroutines to compress several GB a second.
const maxCompressors = 8

func compressorCount(codec segment.Compression) int {
	if codec == segment.Off {
		return 0
	}
	return min(runtime.GOMAXPROCS(0), maxCompressors)
}

// runCompressor seals closed batches, which compresses them, while the writer waits for the device.
func runCompressor(q *batcher, seal func(*batch), writerDone <-chan struct{}) {
	for {
		if b := q.takeToCompress(); b != nil {
			seal(b)
			b.compressed.Store(true)
			b.compressing.Done()
			continue
		}
		select {
		case <-q.compressorWork:
		case <-writerDone:
			return
		}
	}
}

// takeToCompress returns the oldest batch that needs a compressor, or nil. The batch stays in line for the writer.
func (q *batcher) takeToCompress() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.closed, func(b *batch) bool { return b.compressible && !b.taken })
	if i < 0 {
		return nil
	}
	if i+1 < len(q.closed) {
		q.compressorWork.Raise()
	}
	b := q.closed[i]
	b.taken = true
	b.compressing.Add(1)
	return b
}
