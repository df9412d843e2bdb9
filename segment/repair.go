package segment

import (
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A Repairer finds damage in the durable log and overwrites it. It is safe for concurrent use.
type Repairer struct {
	log *Log
	// mu orders the writes below the log's end, and all changes to the patches.
	mu wait.SlowLock
}

// Check reads a durable range from the device, in pieces that hold up no commit, and lists its damage. The range
// begins at a frame or a segment. The check ends at the first valid batch header from stop on, and returns that offset as next.
func (r *Repairer) Check(ctx context.Context, within Range, stop int64) (damage []Range, next int64, err error) {
	s, err := newScanner(ctx, r.log)
	if err != nil {
		return nil, 0, err
	}
	defer s.close()
	s.readSize = coldReadSize
	c := checker{stop: stop, next: within.To}
	if err := s.walk(within.From, within.To, &c); err != nil && !errors.Is(err, errStopped) {
		return nil, 0, err
	}
	return c.damage, c.next, nil
}

var errStopped = errors.New("the check has reached its stop")

// A checker is the Visitor of Check.
type checker struct {
	stop, next int64
	damage     []Range
}

func (c *checker) Frame(offset int64, f Frame) error {
	if offset >= c.stop && f.Kind() == KindBatchHeader {
		c.next = offset
		return errStopped
	}
	return nil
}

func (c *checker) Damage(d Damage, offset int64, _ []byte) {
	c.damage = append(c.damage, Range{offset, offset + d.Length})
}

// Repair durably replaces damaged bytes with those of a replica. They lie in one segment, below
// Manifest.Durable. A crash does no harm: it leaves each sector old or new, and the valid
// bytes that share a sector with the damage are the same in both.
func (r *Repairer) Repair(b []byte, offset int64) error {
	if end, durable := offset+int64(len(b)), r.log.Manifest.Durable(); end > durable {
		return fmt.Errorf("cannot repair the log up to offset %d: it is known to be durable up to %d", end, durable)
	}
	return r.overwrite(b, offset, disk.AlignDown(r.log.durable.Load()))
}

// overwrite writes into a plain file below inPlaceEnd, and into patches elsewhere.
func (r *Repairer) overwrite(b []byte, offset, inPlaceEnd int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.log.find(offset)
	if f == nil || !f.acquire() {
		return ErrExpired
	}
	defer f.release()
	if offset < f.firstBatch() || offset+int64(len(b)) > f.end {
		return fmt.Errorf("%d bytes at log offset %d do not lie among one segment's batches", len(b), offset)
	}
	clearLocalFields(b, offset, r.log.id.Secrets)
	for len(b) > 0 {
		start := f.alignDown(offset, patchSize)
		piece := b[:min(int64(len(b)), start+patchSize-offset)]
		end := offset + int64(len(piece))
		write := r.writeInPlace
		if patchedTo := start + r.log.patches.all()[start]; f.compressed || end > inPlaceEnd || offset < patchedTo {
			write = r.writePatch
		}
		if err := write(f, piece, offset); err != nil {
			return err
		}
		b, offset = b[len(piece):], end
	}
	return nil
}

// clearLocalFields zeroes the epoch and the durable watermark in a replica's batch headers, so that recovery cannot take them for this node's.
func clearLocalFields(b []byte, offset int64, secrets Secrets) {
	for _, f := range secrets.ValidFrames(b, offset) {
		if h, ok := parseBatchHeader(f); ok {
			h.epoch, h.durable = 0, 0
			h.seal(f, secrets)
		}
	}
}

func (r *Repairer) writeInPlace(f *file, b []byte, offset int64) error {
	base := disk.AlignDown(offset)
	blocks := disk.Aligned(int(disk.AlignUp(offset+int64(len(b))) - base))
	if err := readBlocks(r.log.disk, f, blocks, base-f.start, nil); err != nil {
		return err
	}
	copy(blocks[offset-base:], b)
	return r.writeBlocks(f, blocks, base-f.start)
}

// writePatch takes bytes that lie in one patch, and fills the rest of the patch with what the log holds now.
func (r *Repairer) writePatch(f *file, b []byte, offset int64) error {
	start := f.alignDown(offset, patchSize)
	length := max(r.log.patches.all()[start], offset+int64(len(b))-start)
	content := disk.Aligned(int(disk.AlignUp(length)))
	if err := r.log.readAt(f, content, start, nil); err != nil {
		return err
	}
	copy(content[offset-start:], b)
	return r.log.patches.put(start, content[:length])
}

func (r *Repairer) writeBlocks(f *file, blocks []byte, position int64) error {
	return disk.With(r.log.disk, f.path, disk.Writable|disk.Direct, func(file disk.File) error {
		return writeAndSync(file, blocks, position)
	})
}

// RepairHeader rewrites the header of the segment at start if it is damaged, and reports whether it was.
func (r *Repairer) RepairHeader(start int64) (damaged bool, err error) {
	f := r.log.find(start)
	if f == nil || !f.acquire() {
		return false, ErrExpired
	}
	defer f.release()
	_, block, err := readFirstBlock(r.log.disk, f.path)
	if err != nil {
		return false, err
	}
	if _, err := decodeHeaderBlock[segmentHeader](block, segmentMagic); !errors.Is(err, errBadHeader) {
		return false, nil
	}
	return true, r.writeBlocks(f, f.header(r.log.id), 0)
}

func (r *Repairer) prunePatches() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.patches.prune(r.log.Start(), r.log.Manifest.Durable())
}
