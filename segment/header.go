package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// HeaderSize is the size of the block that opens a segment.
const HeaderSize = disk.BlockSize

const (
	formatVersion = 1
	// featureExtended says that the log may have frames that the first release cannot read. Only the manifest must have it.
	featureExtended = 1
	knownFeatures   = featureExtended
	// A header block uses only its first sector, so that a crash cannot tear it.
	sectorSize = 512
)

// ErrIncompatible means that a file belongs to another store or a newer format.
var ErrIncompatible = errors.New("incompatible store")

// ErrCorrupt means that the log is damaged in a way that recovery must not guess about.
var ErrCorrupt = errors.New("corrupt store")

var errBadHeader = errors.New("bad checksum")

// identity opens the manifest and every segment header. Its first four fields
// and the checksum's position are the same in every format version.
type identity struct {
	Magic    [8]byte
	Version  uint32
	Features uint32
	StoreID  [16]byte
	Secrets  Secrets
}

type segmentHeader struct {
	Identity identity
	Start    int64
	// Size is the file's size when it was preallocated, and Span the number of log offsets that it covers.
	Size, Span int64
}

func (h segmentHeader) compressed() bool { return h.Size != h.Span }

var (
	segmentMagic  = [8]byte([]byte("URMQSEGM"))
	manifestMagic = [8]byte([]byte("URMQMANI"))
)

// encodeHeaderBlock returns a block whose first sector holds v and ends in a checksum.
func encodeHeaderBlock[T segmentHeader | manifestState](v T) []byte {
	block := disk.Aligned(disk.BlockSize)
	_, _ = binary.Encode(block, be, v) // both types have a fixed size, below sectorSize
	be.PutUint32(block[sectorSize-4:], crc32.Checksum(block[:sectorSize-4], castagnoli))
	return block
}

func decodeHeaderBlock[T segmentHeader | manifestState](block []byte, magic [8]byte) (v T, err error) {
	if len(block) < sectorSize || be.Uint32(block[sectorSize-4:]) != crc32.Checksum(block[:sectorSize-4], castagnoli) {
		return v, errBadHeader
	}
	var id identity
	if _, err := binary.Decode(block, be, &id); err != nil {
		return v, err
	}
	switch {
	case id.Magic != magic:
		return v, fmt.Errorf("%w: the file is of another kind (%q)", ErrIncompatible, id.Magic[:])
	case id.Version != formatVersion:
		return v, fmt.Errorf("%w: format version %d, but this build reads version %d", ErrIncompatible, id.Version, formatVersion)
	case id.Features&^knownFeatures != 0:
		return v, fmt.Errorf("%w: unknown format features %#x", ErrIncompatible, id.Features&^knownFeatures)
	}
	_, err = binary.Decode(block, be, &v)
	return v, err
}
