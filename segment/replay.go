package segment

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// Recovery takes a log from Open to its first write, on one goroutine. The steps
// are SyncTail, Replay and Resume. An inspection that changes nothing runs only Replay.
type Recovery struct {
	log          *Log
	headerDamage []Damage
	// unlisted names the files in the log's directory that the manifest does not list.
	unlisted []string
}

// HeaderDamage lists the segment headers and manifest copies that Open found damaged.
func (r *Recovery) HeaderDamage() []Damage { return slices.Clone(r.headerDamage) }

// A Tail is how the log ends.
type Tail struct {
	// End is the offset of the next batch.
	End int64
	// Torn counts the bytes after End that hold frames of unfinished writes.
	// None of them was ever durable.
	Torn int64
}

// Replay visits the log from the batch boundary at from, and finds its end. It
// changes nothing. With W the highest durable watermark in the manifest or in a
// later batch header, it decides at each offset p:
//
//	p < W                     durable: take each valid frame, report the rest as damage
//	p >= W, a valid batch     it survived: take it
//	p >= W, anything else     the end, or a torn write
//
// A read error ends the replay: it is never taken for the end of the log.
func (r *Recovery) Replay(ctx context.Context, from int64, v Visitor) (Tail, error) {
	s, err := newScanner(ctx, r.log)
	if err != nil {
		return Tail{}, err
	}
	defer s.close()
	m := r.log.Manifest.current()
	at, durable := from, m.Durable
	for s.err == nil {
		if at < durable {
			if err := s.walk(at, durable, v); err != nil {
				return Tail{}, err
			}
			at = durable
		}
		if h, frames, ok := s.wholeBatch(s.skipSegmentHeader(at), m.Epoch); ok {
			for offset, f := range Frames(frames, h.offset) {
				if err := v.Frame(offset, f); err != nil {
					return Tail{}, err
				}
			}
			at = h.next()
			continue
		}
		var tornEnd int64
		durable, tornEnd = s.lookAhead(at, m.Epoch)
		if durable <= at {
			return Tail{End: at, Torn: tornEnd - at}, cmp.Or(s.err, r.checkNotCutShort(at, m.Durable), r.checkNothingBeyond(s, m))
		}
	}
	return Tail{}, s.err
}

// checkNotCutShort keeps a compressed file that has lost its end from passing for the end of the log. The log
// itself truncates a file only if it is full, or if the manifest's durable watermark is at the log's end.
func (r *Recovery) checkNotCutShort(end, durable int64) error {
	if f := r.log.find(end); f != nil && f.compressed && end > durable && f.size.Load() < fileSize(f.span(), true) {
		return errCutShort(f.path, f.size.Load(), fileSize(f.span(), true))
	}
	return nil
}

// checkNothingBeyond finds a manifest that lacks the log's newest segments, which Resume would delete. A segment takes
// data only once it is listed, and one that is dropped from the end has batches of an earlier epoch.
func (r *Recovery) checkNothingBeyond(s *scanner, m manifestState) error {
	l := r.log
	if !slices.Contains(r.unlisted, disk.NumberedName(m.Limit)) {
		return nil
	}
	// A leftover that cannot be read proves nothing.
	size, block, readErr := readFirstBlock(l.disk, l.path(m.Limit))
	header, headerErr := decodeHeaderBlock[segmentHeader](block, segmentMagic)
	if readErr == nil && headerErr == nil && header.Identity.StoreID == l.id.StoreID && header.Start == m.Limit {
		f := newFile(l.path(m.Limit), m.Limit, header.Span, size, header.compressed())
		if s.reader.read(f, block, f.firstBatch()) == nil {
			if h, ok := parseBatchHeader(l.id.Secrets.firstFrame(block, f.firstBatch())); ok && h.epoch >= m.Epoch {
				return l.errStaleManifest()
			}
		}
	}
	return nil
}

// errStaleManifest is for a manifest that was put back from an earlier copy, as when the log is on a disk of its own.
func (l *Log) errStaleManifest() error {
	return fmt.Errorf("%w: %s is older than the log, and would cut off its newest messages: remove it, and run `uringmq rebuild`", ErrCorrupt, l.Manifest.path)
}

// headerOfEpoch returns the batch header in f, unless it is left over from another epoch.
func headerOfEpoch(f Frame, offset int64, epoch uint64) (batchHeader, bool) {
	h, ok := parseBatchHeader(f)
	return h, ok && h.offset == offset && h.epoch == epoch
}

// wholeBatch returns the batch at offset, without its padding, if every byte of it was written.
func (s *scanner) wholeBatch(offset int64, epoch uint64) (h batchHeader, frames []byte, ok bool) {
	h, ok = headerOfEpoch(s.frame(offset), offset, epoch)
	if !ok {
		return h, nil, false
	}
	b := s.read(offset, h.size())
	if b == nil {
		return h, nil, false
	}
	return h, b[:BatchHeaderSize+h.length], h.matches(b, s.log.id.Secrets, &s.summer)
}

// WidestGap is how far a replay searches for the next frame, beyond the manifest's durable watermark.
func WidestGap(segmentSize int64) int64 { return 2*int64(BatchLimit(segmentSize)) + HeaderSize }

// lookAhead searches beyond an invalid batch for a durable watermark that covers it.
// If it finds none, the batch is torn, and tornEnd is the end of the frames that follow it.
//
// Reading the rest of a large segment would take seconds, so the search gives up after
// a gap of two whole batches, and then tries only the first batch header of each later
// segment. Leftovers beyond the gap are not erased, but their epoch keeps them out.
func (s *scanner) lookAhead(from int64, epoch uint64) (durable, tornEnd int64) {
	watermarkIn := func(f Frame, offset int64) int64 {
		if h, ok := headerOfEpoch(f, offset, epoch); ok {
			return h.durable
		} else if h.epoch > epoch { // an epoch is in the manifest before it is in any batch
			s.err = cmp.Or(s.err, s.log.errStaleManifest())
		}
		return 0
	}
	tornEnd = from
	for at := from; durable <= from; {
		start, end, ok := s.log.Bounds(at)
		if !ok {
			break
		}
		near := tornEnd + WidestGap(end-start)
		giveUp := near
		if s.log.SearchToLimit {
			giveUp = s.log.Limit()
		}
		found := s.search(at, giveUp)
		if found == giveUp {
			break
		}
		f := s.frame(found)
		durable, at = watermarkIn(f, found), found+int64(len(f))
		if found < near {
			tornEnd = at
		}
	}
	block := disk.Aligned(disk.BlockSize)
	for _, f := range s.log.segments() {
		if f.start > from && durable <= from && s.err == nil {
			s.err = s.reader.read(f, block, f.firstBatch())
			durable = watermarkIn(s.log.id.Secrets.firstFrame(block, f.firstBatch()), f.firstBatch())
		}
	}
	return durable, tornEnd
}
