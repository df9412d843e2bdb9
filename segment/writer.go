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

// A Writer turns batches into writes to the log, for one epoch. Its caller does their I/O, between Prepare and
// Finish. Each of the two is called in log order, by one goroutine at a time. Seal and Sync may run beside them.
type Writer struct {
	// MixesWrites has each segment opened for WriteBuffered too. It must be set before the first Prepare.
	MixesWrites bool

	log            *Log
	epoch, epochID uint64
	compressor     *compressor

	// current is the segment that is being written, and handle its open file.
	// Buffered is the same file without O_DIRECT, or nil.
	current          *file
	handle, buffered disk.File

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

// A WriteKind says how a write reaches the device.
type WriteKind int

const (
	// WriteDirect goes around the page cache, and needs a Sync.
	WriteDirect WriteKind = iota
	// WriteDurable completes only once its own bytes are durable.
	WriteDurable
	// WriteBuffered completes once it is in the page cache, and needs a Sync. It must be the only write in flight.
	WriteBuffered
)

// A Write is batches on their way to the device.
type Write struct {
	Op disk.Op
	// Size is the number of bytes that the device gets, and End the log offset at which the batches end.
	Size int
	End  int64
	// Exclusive says that no write may begin before this one is finished.
	Exclusive bool

	file *file
	// position is the end of the chunks in a compressed file.
	position int64
}

// PlainEnd is the end of the segment that is being written, or 0 if that is compressed. For a batch below it Prepare
// does no I/O, and need not wait until the earlier writes are finished, unless one of them is Exclusive.
func (w *Writer) PlainEnd() int64 {
	if w.current == nil || w.current.compressed {
		return 0
	}
	return w.current.end
}

// Prepare returns the write of one sealed batch or, in a compressed segment, of several of up to MaxBatchSize together.
func (w *Writer) Prepare(batches []*Batch, kind WriteKind) (Write, error) {
	b := batches[0]
	if w.current == nil || b.Offset >= w.current.end {
		if err := w.rollOver(b.Offset); err != nil {
			return Write{}, err
		}
	}
	write := Write{End: batches[len(batches)-1].End(), file: w.current}
	blocks, position := b.Blocks, disk.AlignDown(b.Offset)-w.current.start
	if w.current.compressed {
		blocks, position = w.stageChunks(batches)
		write.Exclusive, write.position = true, w.position
	} else if len(blocks)%disk.BlockSize != 0 {
		// The next batch is already growing in the rest of the last block, and memory
		// that the kernel holds must not change. The next write covers that block again.
		blocks, write.Exclusive = padToBlock(append(w.staging.Bytes[:0], blocks...)), true
	}
	write.Op, write.Size = disk.Op{Kind: disk.Write, File: w.handle, Buf: blocks, Offset: position}, len(blocks)
	if kind == WriteDurable {
		write.Op.Kind = disk.WriteDurable
	} else if kind == WriteBuffered && w.buffered != nil {
		write.Op.File, write.Exclusive = w.buffered, true
	}
	w.log.Allocator.keepAheadOf(write.End)
	w.log.Reader.throttle.noteWrite()
	return write, nil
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

// Finish takes a write that has succeeded, as have all before it. If it is durable, they must be too.
func (w *Writer) Finish(write *Write) {
	if write.file.compressed {
		write.file.setStored(write.End, write.position)
	}
	if write.Op.Kind == disk.WriteDurable {
		w.log.durable.Store(write.End)
		w.unsynced.closeBefore(write.Op.File)
	}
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
	w.closeBuffered()
	if w.MixesWrites {
		// Without this descriptor the segment's writes are all direct, which is only slower.
		if buffered, err := w.log.disk.Open(next.path, disk.Writable); err == nil {
			w.buffered = buffered
		}
	}
	return nil
}

func (w *Writer) closeBuffered() {
	if w.buffered != nil {
		_ = w.buffered.Close() // an fsync of the other descriptor covers its writes, and reports their errors
		w.buffered = nil
	}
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
	w.closeBuffered()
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
