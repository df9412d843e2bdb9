package segment

import (
	"cmp"
	"context"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A Tail is how the log ends.
type Tail struct {
	// End is the offset of the next batch.
	End int64
	// Torn counts the bytes after End that hold frames of unfinished writes.
	// None of them was ever durable.
	Torn int64
}

// Replay visits the log from the batch boundary at from, and finds its end. It
// changes nothing. With W the highest offset that the manifest or a later stamp
// claims to be durable, it decides at each offset p:
//
//	p < W                     durable: take each sound frame, report the rest as damage
//	p >= W, a sound batch     it survived: take it
//	p >= W, anything else     the end, or a torn write
//
// A read error ends the replay: it is never taken for the end of the log.
func (l *Log) Replay(ctx context.Context, from int64, v Visitor) (Tail, error) {
	s, err := l.newScanner(ctx)
	if err != nil {
		return Tail{}, err
	}
	defer s.close()
	m := l.currentManifest()
	at, witness := from, m.Durable
	for s.err == nil {
		if at < witness {
			if err := s.walk(at, witness, v); err != nil {
				return Tail{}, err
			}
			at = witness
		}
		if batch, frames, ok := s.batch(s.skipHeader(at), &m); ok {
			for offset, f := range Frames(frames, batch.offset) {
				if err := v.Frame(offset, f); err != nil {
					return Tail{}, err
				}
			}
			at = batch.next()
			continue
		}
		var leftoversEnd int64
		if witness, leftoversEnd = s.lookAhead(at, &m); witness <= at {
			return Tail{End: at, Torn: leftoversEnd - at}, cmp.Or(s.err, l.checkUncut(at, &m))
		}
	}
	return Tail{}, s.err
}

// currentStamp returns the stamp in f unless it is left over from an earlier epoch.
func currentStamp(f Frame, offset int64, m *manifest) (stamp, bool) {
	s, ok := parseStamp(f)
	return s, ok && s.offset == offset && s.epoch == m.Epoch
}

// batch returns the stamp and the frames at offset if every byte of it was written.
func (s *scanner) batch(offset int64, m *manifest) (stamp, []byte, bool) {
	batch, ok := currentStamp(s.frame(offset), offset, m)
	if !ok {
		return batch, nil, false
	}
	b := s.read(offset, int(batch.next()-offset))
	if b == nil {
		return batch, nil, false
	}
	return batch, b[:StampSize+batch.length], batch.describes(b, s.log.id.Secrets, &s.summer)
}

// WidestGap is how far a replay searches for a frame, beyond what the manifest has witnessed.
func WidestGap(segmentSize int64) int64 { return 2*int64(BatchLimit(segmentSize)) + HeaderSize }

// lookAhead searches beyond an unsound batch for a stamp that claims it was
// durable. If there is none, it says where the leftover frames end.
//
// Reading the rest of a large segment would take seconds, so the search gives
// up after a gap of two whole batches, and then tries only the first stamp of
// each later segment. Leftovers beyond the gap are kept out by their epoch.
func (s *scanner) lookAhead(from int64, m *manifest) (witness, leftoversEnd int64) {
	claim := func(f Frame, offset int64) int64 {
		if later, ok := currentStamp(f, offset, m); ok {
			return later.durable
		}
		return 0
	}
	leftoversEnd = from
	for at := from; witness <= from; {
		start, end, ok := s.log.Bounds(at)
		if !ok {
			break
		}
		near := leftoversEnd + WidestGap(end-start)
		giveUp := near
		if s.log.SearchToLimit {
			giveUp = s.log.Limit()
		}
		found := s.search(at, giveUp)
		if found == giveUp {
			break
		}
		f := s.frame(found)
		if witness, at = claim(f, found), found+int64(len(f)); found < near {
			leftoversEnd = at
		}
	}
	block := disk.Aligned(disk.BlockSize)
	for _, f := range *s.log.files.Load() {
		if f.start > from && witness <= from && s.err == nil {
			s.err = s.reader.read(f, block, f.start+HeaderSize)
			if first := block[:StampSize]; s.log.id.Secrets.valid(first, f.start+HeaderSize) {
				witness = claim(first, f.start+HeaderSize)
			}
		}
	}
	return witness, leftoversEnd
}
