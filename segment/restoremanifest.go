package segment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// RestoreManifest rebuilds a missing or wholly damaged manifest from the segments,
// and reports whether it had to. It reads all of them. Without the manifest
// it cannot notice that the oldest or the newest segment is missing.
func RestoreManifest(ctx context.Context, d *disk.Disk, storeDir string) (restored bool, err error) {
	l := newLog(d, storeDir, 0)
	defer l.Close()
	if _, _, err := l.Manifest.read(); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrCorrupt) {
		return false, err
	}
	names, err := d.List(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	m, err := stateFromSegmentHeaders(l, names)
	if err != nil {
		return false, err
	}
	if err := l.load(m, names); err != nil {
		return false, err
	}
	if err := advanceToBatchHeaders(ctx, l, &m); err != nil {
		return false, err
	}
	return true, l.Manifest.replace(m)
}

// stateFromSegmentHeaders finds the store's identity and the log's extent.
func stateFromSegmentHeaders(l *Log, names []string) (m manifestState, err error) {
	var lastValid segmentHeader
	for _, name := range names {
		start, ok := disk.ParseNumberedName(name)
		if !ok {
			continue
		}
		size, block, err := readFirstBlock(l.disk, l.path(start))
		if err != nil {
			return m, err
		}
		if header, err := decodeHeaderBlock[segmentHeader](block, segmentMagic); err == nil {
			lastValid = header
		}
		if m.Identity.Version == 0 {
			m.Identity = lastValid.Identity
		}
		// A file whose header is damaged is most likely compressed if the one before it is.
		span := size
		if lastValid.compressed() && size <= lastValid.Size {
			span = lastValid.Span
		}
		if m.Limit == 0 {
			m.Start = start
		}
		m.Limit = start + span
	}
	if m.Identity.Version == 0 {
		return m, fmt.Errorf("%w: no file in %s has a sound segment header of this format", ErrIncompatible, l.dir)
	}
	m.Identity.Magic, m.Durable, m.Incarnation = manifestMagic, m.Start, random64()
	return m, nil
}

// advanceToBatchHeaders raises the epoch and the durable watermark of m to the highest in any batch header.
func advanceToBatchHeaders(ctx context.Context, l *Log, m *manifestState) error {
	s, err := newScanner(ctx, l)
	if err != nil {
		return err
	}
	defer s.close()
	for at := s.search(m.Start, m.Limit); at < m.Limit; at = s.search(at, m.Limit) {
		f := s.frame(at)
		if h, ok := parseBatchHeader(f); ok {
			m.Epoch, m.Durable = max(m.Epoch, h.epoch), max(m.Durable, h.durable)
		}
		at += int64(len(f))
	}
	return s.err
}
