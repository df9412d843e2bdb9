package segment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// RestoreManifest makes a missing or wholly damaged manifest anew from the
// segments, and reports whether it had to. It reads all of them. It cannot
// notice that the oldest or the newest segment is missing, as the manifest could.
func RestoreManifest(ctx context.Context, d *disk.Disk, storeDir string) (restored bool, err error) {
	l := newLog(d, storeDir, 0)
	defer l.Close()
	if _, _, err := readManifest(d, l.manifestPath); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrCorrupt) {
		return false, err
	}
	names, err := d.List(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := l.outline(names); err != nil {
		return false, err
	}
	if err := l.load(names); err != nil {
		return false, err
	}
	if err := l.findLastClaims(ctx); err != nil {
		return false, err
	}
	return true, disk.ReplaceWith(d, l.manifestPath, slices.Repeat(encodeSheet(l.manifest), 2))
}

// outline takes the store's identity and the log's extent from the segments.
func (l *Log) outline(names []string) error {
	m := &l.manifest
	var last segmentHeader // that was sound
	for _, name := range names {
		start, ok := disk.ParseNumberedName(name)
		if !ok {
			continue
		}
		size, block, err := l.readHeader(start)
		if err != nil {
			return err
		}
		header, err := decodeSheet[segmentHeader](block, segmentMagic)
		if err == nil {
			if last = header; l.id.Version == 0 {
				l.id = header.Identity
			}
		}
		// A file whose header is damaged is most likely packed if the one before it is.
		if last.Size != last.Span && size <= last.Size {
			size = last.Span
		}
		if m.Limit == 0 {
			m.Start = start
		}
		m.Limit = start + size
	}
	if l.id.Version == 0 {
		return fmt.Errorf("%w: no file in %s has a sound segment header of this format", ErrIncompatible, l.dir)
	}
	l.id.Magic = manifestMagic
	m.Identity, m.Durable, m.Incarnation = l.id, m.Start, random64()
	return nil
}

// findLastClaims takes the newest epoch and the highest durable offset that any stamp names.
func (l *Log) findLastClaims(ctx context.Context) error {
	s, err := l.newScanner(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	m := &l.manifest
	for at := s.search(m.Start, m.Limit); at < m.Limit; at = s.search(at, m.Limit) {
		f := s.frame(at)
		if batch, ok := parseStamp(f); ok {
			m.Epoch, m.Durable = max(m.Epoch, batch.epoch), max(m.Durable, batch.durable)
		}
		at += int64(len(f))
	}
	return s.err
}
