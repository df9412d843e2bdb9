package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	maxSideFileSize = 4 << 20

	followerOffsetsName    = "slave-offsets.json"
	maxFollowerOffsetsSize = 512 << 20
)

var (
	castagnoli         = crc32.MakeTable(crc32.Castagnoli)
	errSideFileDamaged = errors.New("the file fails its checksum")
)

// SideFiles are small files beside the log, for what is about one node and so must not be replicated.
type SideFiles struct{ *core }

// Read returns a file that Write has made, if it passes its checksum.
func (s *SideFiles) Read(name string) ([]byte, error) {
	path := filepath.Join(s.dir, name)
	data, err := disk.ReadFile(s.disk, path, maxSideFileSize)
	if err != nil {
		return nil, err
	}
	data, ok := cutChecksum(data)
	if !ok {
		return nil, fmt.Errorf("%s: %w", path, errSideFileDamaged)
	}
	return data, nil
}

// cutChecksum returns data without the checksum at its end, and whether that matches.
func cutChecksum(data []byte) (body []byte, ok bool) {
	end := len(data) - 4
	if end < 0 {
		return nil, false
	}
	return data[:end], crc32.Checksum(data[:end], castagnoli) == be.Uint32(data[end:])
}

// Write durably replaces a file, and adds a checksum. Calls for one name must not overlap.
func (s *SideFiles) Write(name string, data []byte) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	return s.write(name, data)
}

// write is Write for the store itself, which may also be closing.
func (s *SideFiles) write(name string, data []byte) error {
	return disk.ReplaceWith(s.disk, filepath.Join(s.dir, name), be.AppendUint32(slices.Clip(data), crc32.Checksum(data, castagnoli)))
}

// Remove durably removes a file.
func (s *SideFiles) Remove(name string) error {
	return errors.Join(s.disk.RemoveAll(filepath.Join(s.dir, name)), s.disk.SyncDir(s.dir))
}

// ReadFollowerOffsets returns the file in which a follower keeps the consumer offsets that it cannot put in the log.
func (s *SideFiles) ReadFollowerOffsets() ([]byte, error) {
	return disk.ReadFile(s.disk, filepath.Join(s.dir, followerOffsetsName), maxFollowerOffsetsSize)
}

// WriteFollowerOffsets durably replaces that file.
func (s *SideFiles) WriteFollowerOffsets(data []byte) error {
	return disk.ReplaceWith(s.disk, filepath.Join(s.dir, followerOffsetsName), data)
}

// HasSpace reports whether a new file of 1 MiB can be written and fsynced on the log's disk.
func (s *SideFiles) HasSpace() bool {
	path := filepath.Join(LogDir(s.dir), "probe"+disk.TempSuffix) // the next Open removes one that a crash leaves
	return errors.Join(disk.ReplaceWith(s.disk, path, make([]byte, 1<<20)), s.disk.RemoveAll(path)) == nil
}
