package segment

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// PadFrom is the size from which a batch must be padded to a whole block. A
// smaller one may end anywhere, and is copied before it is written.
const PadFrom = 256 << 10

// maxUnsyncedFiles bounds the descriptors that wait for a sync.
const maxUnsyncedFiles = 16

// A process that is out of descriptors for a moment stalls; it need not fail for good.
const (
	shortagePatience = time.Minute
	shortageRetry    = 10 * time.Millisecond
)

// A Batch is what a crash keeps whole or not at all.
type Batch struct {
	// Offset is the log offset of the stamp.
	Offset int64
	// Blocks starts at the block that holds Offset, with the bytes that are
	// already there. Room for the stamp, the frames and the padding follow.
	Blocks []byte
	// Length counts the bytes of the frames.
	Length int
	// Committed goes in the stamp.
	Committed int64
	// Copied says that the stamp is another node's, and that more of its batches may be among the frames.
	Copied bool

	summer  frameSummer
	packing packing
}

// Reset makes b an empty batch at offset, and keeps its memory.
func (b *Batch) Reset(offset int64) { *b = Batch{Offset: offset, summer: b.summer, packing: b.packing} }

func (b *Batch) slice(from, to int64) []byte {
	base := disk.AlignDown(b.Offset)
	return b.Blocks[from-base : to-base]
}

func (b *Batch) stampAt() int { return int(b.Offset % disk.BlockSize) }

// Frames returns the batch's stamp and its frames.
func (b *Batch) Frames() []byte { return b.Blocks[b.stampAt():][:StampSize+b.Length] }

// End is the log offset after the padding.
func (b *Batch) End() int64 { return disk.AlignDown(b.Offset) + int64(len(b.Blocks)) }

// A Writer appends batches, one write at a time. Prepare and Sync may run beside Start and Wait.
type Writer struct {
	log     *Log
	epoch   uint64
	tenure  uint64
	staging *disk.Buffer
	op      [1]disk.Op
	size    int
	end     int64
	current *file
	handle  disk.File

	// In a packed segment, position is that of the next chunk, and partial the bytes before it in its block.
	position int64
	partial  []byte
	// skip counts the bytes that go raw without a try.
	skip atomic.Int64
	zstd func() *zstd.Encoder

	mu sync.Mutex
	// open ends with handle. The files before it still have to be synced.
	open []disk.File

	syncMu  wait.SlowLock
	syncErr error
}

// Prepare stamps a batch that is complete, and compresses it if that is due. Any goroutines may prepare different batches at once.
func (w *Writer) Prepare(b *Batch) {
	if b.Copied {
		w.restamp(b)
	} else {
		w.stamp(b)
	}
	if f := w.log.find(b.Offset); f != nil && f.packed {
		w.pack(b, f)
	}
}

// Start begins to write one prepared batch or, in a packed segment, several of up
// to MaxBatchSize together. With durable, the write completes only once it is
// durable; all the batches before it must be durable already.
func (w *Writer) Start(batches []*Batch, durable bool) error {
	b := batches[0]
	if w.current == nil || b.Offset >= w.current.end {
		if err := w.roll(b.Offset); err != nil {
			return err
		}
	}
	blocks, position := b.Blocks, disk.AlignDown(b.Offset)-w.current.start
	if w.current.packed {
		blocks, position = w.layOut(batches)
	} else if len(blocks)%disk.BlockSize != 0 {
		// The next batch is already growing in the rest of the last block, and
		// memory that the kernel holds must not change.
		blocks = w.staging.Bytes[:disk.AlignUp(int64(len(blocks)))]
		clear(blocks[copy(blocks, b.Blocks):])
	}
	w.op[0], w.size = disk.Op{Kind: disk.Write, File: w.handle, Buf: blocks, Offset: position}, len(blocks)
	if durable {
		w.op[0].Kind = disk.WriteDurable
	}
	w.end = batches[len(batches)-1].End()
	w.log.disk.Writes.Start(w.op[:])
	w.log.Demand(w.end)
	w.log.pacer.noteWrite()
	return nil
}

// Size is the number of bytes that Start last handed to the device.
func (w *Writer) Size() int { return w.size }

// Tenure is the random number by which this writer's batches are told from all others, in any copy of the log.
func (w *Writer) Tenure() uint64 { return w.tenure }

func (w *Writer) stamp(b *Batch) {
	padding := b.Blocks[b.stampAt()+StampSize+b.Length:]
	clear(padding)
	stamp{
		offset: b.Offset, length: b.Length, padding: len(padding), framesSum: b.summer.sum(b.Frames()[StampSize:]),
		epoch: w.epoch, durable: w.log.durable.Load(), tenure: w.tenure, committed: b.Committed,
	}.seal(b.Frames(), w.log.id.Secrets)
}

func (w *Writer) restamp(b *Batch) {
	for rest := b.Blocks[b.stampAt():]; len(rest) > 0; {
		s, _ := parseStamp(rest[:StampSize])
		s.epoch, s.durable = w.epoch, w.log.durable.Load()
		s.seal(rest, w.log.id.Secrets)
		rest = rest[s.next()-s.offset:]
	}
}

// Wait returns once the write that Start began is complete.
func (w *Writer) Wait() error {
	if err := w.log.disk.Writes.Wait(); err != nil {
		return err
	}
	if w.current.packed {
		w.current.noteStored(w.end, w.position)
	}
	if w.op[0].Kind == disk.WriteDurable {
		w.log.durable.Store(w.end)
		w.closeSynced(w.handle)
	}
	return nil
}

func (w *Writer) roll(offset int64) error {
	if len(w.openFiles()) >= maxUnsyncedFiles {
		if err := w.Sync(0); err != nil {
			return err
		}
	}
	next := w.log.find(offset)
	if next == nil {
		return fmt.Errorf("no segment is prepared for log offset %d", offset)
	}
	handle, err := w.log.disk.Open(next.path, disk.Writable|disk.Direct)
	for waited := time.Duration(0); disk.IsShortage(err) && waited < shortagePatience; waited += shortageRetry {
		time.Sleep(shortageRetry)
		handle, err = w.log.disk.Open(next.path, disk.Writable|disk.Direct)
	}
	if err != nil {
		return err
	}
	// A write in flight outlives a killed process, and so does this lock.
	if err := handle.Lock(); err != nil {
		return errors.Join(err, handle.Close())
	}
	if w.current, w.handle = next, handle; offset == next.start+HeaderSize {
		w.position, w.partial = HeaderSize, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = append(w.open, handle)
	return nil
}

func (w *Writer) openFiles() []disk.File {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.open)
}

// closeSynced closes the files before last, which are synced and full.
func (w *Writer) closeSynced(last disk.File) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.open[0] != last {
		_ = w.open[0].Close() // its data is durable
		w.open = w.open[1:]
	}
}

// Sync makes the completed writes durable. They reach at least to offset.
// After one failure it fails for good: the kernel may have dropped the data,
// and would report success the next time.
func (w *Writer) Sync(offset int64) error {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	files := w.openFiles()
	if w.syncErr != nil || len(files) == 0 {
		return w.syncErr
	}
	ops := make([]disk.Op, len(files))
	for i, f := range files {
		ops[i] = disk.Op{Kind: disk.Sync, File: f}
	}
	if w.syncErr = w.log.disk.Syncs.Do(ops); w.syncErr != nil {
		return w.syncErr
	}
	w.log.durable.Store(max(offset, w.log.durable.Load()))
	w.closeSynced(files[len(files)-1])
	return nil
}

// Close frees the writer. It does not sync.
func (w *Writer) Close() error {
	var err error
	for _, f := range w.open {
		err = errors.Join(err, f.Close())
	}
	w.staging.Free()
	return err
}
