package segment

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// maxUnsyncedFiles bounds the descriptors that wait for an fsync.
const maxUnsyncedFiles = 16

// A failed write is final, so the writer waits out a passing shortage of descriptors.
const (
	shortageTimeout = time.Minute
	shortageRetry   = 10 * time.Millisecond
)

// A Writer appends batches to the log for one epoch, one write at a time. Start
// and Wait are for one goroutine. Seal and Sync may run beside them.
type Writer struct {
	log            *Log
	epoch, epochID uint64
	compressor     *compressor

	// current is the segment that is being written, and handle its open file.
	current *file
	handle  disk.File
	// op is the write in flight, and end the log offset at which it ends.
	op  [1]disk.Op
	end int64
	// staging holds a write that cannot be made straight from its batch.
	staging *disk.Buffer
	// In a compressed segment, position is that of the next chunk, and partial the bytes before it in its block.
	position int64
	partial  []byte

	unsynced unsyncedFiles
	syncMu   wait.SlowLock
	syncErr  error
}

// EpochID is the random number that identifies this writer's epoch. Unlike the
// epoch's own number, it is the same in the batch headers of all replicas.
func (w *Writer) EpochID() uint64 { return w.epochID }

// Compresses reports whether Seal would now try to compress a batch at offset.
func (w *Writer) Compresses(offset int64) bool {
	return w.compressor.isActive() && w.log.IsCompressed(offset)
}

// Seal writes the header of a batch that is complete, and compresses the batch
// if that is due. Several goroutines may seal different batches at once.
func (w *Writer) Seal(b *Batch) {
	if b.Replicated {
		w.adoptHeaders(b)
	} else {
		w.writeHeader(b)
	}
	if f := w.log.find(b.Offset); f != nil && f.compressed {
		w.compressor.split(b, f)
	}
}

func (w *Writer) writeHeader(b *Batch) {
	padding := b.bytes()[BatchHeaderSize+b.Length:]
	clear(padding)
	batchHeader{
		offset: b.Offset, length: b.Length, padding: len(padding), framesSum: b.summer.sum(b.Frames()[BatchHeaderSize:]),
		epoch: w.epoch, durable: w.log.durable.Load(), epochID: w.epochID, committed: b.Committed,
	}.seal(b.Frames(), w.log.id.Secrets)
}

// adoptHeaders puts this node's epoch and durable watermark into the headers of another node's batches.
func (w *Writer) adoptHeaders(b *Batch) {
	for rest := b.bytes(); len(rest) > 0; {
		h, _ := parseBatchHeader(rest[:BatchHeaderSize])
		h.epoch, h.durable = w.epoch, w.log.durable.Load()
		h.seal(rest, w.log.id.Secrets)
		rest = rest[h.size():]
	}
}

// Start begins a write, and returns its size on the device. It takes one sealed batch or, in a
// compressed segment, several of up to MaxBatchSize together. With durable, the write
// completes only once it is durable; all the batches before it must be durable already.
func (w *Writer) Start(batches []*Batch, durable bool) (size int, err error) {
	b := batches[0]
	if w.current == nil || b.Offset >= w.current.end {
		if err := w.rollOver(b.Offset); err != nil {
			return 0, err
		}
	}
	blocks, position := b.Blocks, disk.AlignDown(b.Offset)-w.current.start
	if w.current.compressed {
		blocks, position = w.stageChunks(batches)
	} else if len(blocks)%disk.BlockSize != 0 {
		// The next batch is already growing in the rest of the last block, and
		// memory that the kernel holds must not change.
		blocks = padToBlock(append(w.staging.Bytes[:0], blocks...))
	}
	w.op[0] = disk.Op{Kind: disk.Write, File: w.handle, Buf: blocks, Offset: position}
	if durable {
		w.op[0].Kind = disk.WriteDurable
	}
	w.end = batches[len(batches)-1].End()
	w.log.disk.Writes.Start(w.op[:])
	w.log.Allocator.keepAheadOf(w.end)
	w.log.Reader.throttle.noteWrite()
	return len(blocks), nil
}

// stageChunks returns the blocks that add batches to a compressed file, and their position in it.
func (w *Writer) stageChunks(batches []*Batch) (blocks []byte, position int64) {
	position = disk.AlignDown(w.position)
	blocks = w.staging.Bytes[:copy(w.staging.Bytes, w.partial)]
	for _, b := range batches {
		blocks = appendChunks(blocks, position, b, w.current, w.log)
	}
	size := int64(len(blocks))
	w.position, w.partial = position+size, blocks[disk.AlignDown(size):]
	return padToBlock(blocks), position
}

// padToBlock extends b with zeros, within its capacity.
func padToBlock(b []byte) []byte {
	padded := b[:disk.AlignUp(int64(len(b)))]
	clear(padded[len(b):])
	return padded
}

// Wait returns once the write that Start began is complete.
func (w *Writer) Wait() error {
	if err := w.log.disk.Writes.Wait(); err != nil {
		return err
	}
	if w.current.compressed {
		w.current.setStored(w.end, w.position)
	}
	if w.op[0].Kind == disk.WriteDurable {
		w.log.durable.Store(w.end)
		w.unsynced.closeBefore(w.handle)
	}
	return nil
}

// rollOver moves on to the segment that holds offset.
func (w *Writer) rollOver(offset int64) error {
	if len(w.unsynced.list()) >= maxUnsyncedFiles {
		if err := w.Sync(0); err != nil {
			return err
		}
	}
	next := w.log.find(offset)
	if next == nil {
		return fmt.Errorf("no segment is preallocated for log offset %d", offset)
	}
	handle, err := w.log.disk.Open(next.path, disk.Writable|disk.Direct)
	for waited := time.Duration(0); disk.IsShortage(err) && waited < shortageTimeout; waited += shortageRetry {
		time.Sleep(shortageRetry)
		handle, err = w.log.disk.Open(next.path, disk.Writable|disk.Direct)
	}
	if err != nil {
		return err
	}
	// A write in flight outlives a killed process, and so does this lock. The next process waits for it.
	if err := handle.Lock(); err != nil {
		return errors.Join(err, handle.Close())
	}
	w.current, w.handle = next, handle
	if offset == next.firstBatch() {
		w.position, w.partial = HeaderSize, nil
	}
	w.unsynced.add(handle)
	return nil
}

// Sync runs fsync on the completed writes, which reach at least to offset.
// After one failure it fails for good: the kernel may have dropped the data,
// and would report success the next time.
func (w *Writer) Sync(offset int64) error {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	files := w.unsynced.list()
	if w.syncErr != nil || len(files) == 0 {
		return w.syncErr
	}
	ops := make([]disk.Op, len(files))
	for i, f := range files {
		ops[i] = disk.Op{Kind: disk.Sync, File: f}
	}
	w.syncErr = w.log.disk.Syncs.Do(ops)
	if w.syncErr != nil {
		return w.syncErr
	}
	w.log.durable.Store(max(offset, w.log.durable.Load()))
	w.unsynced.closeBefore(files[len(files)-1])
	return nil
}

// Close frees the writer. It does not sync.
func (w *Writer) Close() error {
	var err error
	for _, f := range w.unsynced.list() {
		err = errors.Join(err, f.Close())
	}
	w.staging.Free()
	return err
}

// unsyncedFiles are the files that the next fsync must cover. The last one is being written.
type unsyncedFiles struct {
	mu    sync.Mutex
	files []disk.File
}

func (u *unsyncedFiles) add(f disk.File) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.files = append(u.files, f)
}

func (u *unsyncedFiles) list() []disk.File {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.files)
}

// closeBefore closes the files before last, which are full and synced.
func (u *unsyncedFiles) closeBefore(last disk.File) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for u.files[0] != last {
		_ = u.files[0].Close() // its data is durable
		u.files = u.files[1:]
	}
}
