package segment

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// writeNoise appends batches that do not shrink.
func (r *rig) writeNoise(durable bool, batches int) {
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 680)
	for range batches {
		_, _ = random.Read(noise)
		r.write(durable, string(noise))
	}
}

// writeAndFind appends batches that shrink, and expects a start to find those alone.
func (r *rig) writeAndFind(batches int) {
	var want []string
	for i := range batches {
		want = append(want, fmt.Sprint(i))
		r.write(true, want[i])
	}
	if tail := r.resume(); !slices.Equal(r.found, want) || tail.Torn != 0 {
		r.t.Errorf("found %.20q and %+v", r.found, tail)
	}
}

func TestAStartLeavesNoChunkBeyondTheEnd(t *testing.T) {
	r := newRigWith(t, S2)
	r.writeNoise(false, 70)
	r.patch(r.log.path(0), HeaderSize+100, []byte("xx"))
	if tail := r.resume(); tail.Torn == 0 {
		t.Fatalf("got %+v", tail)
	}
	r.writeAndFind(40)
}

func TestASpareIsNotReusedAtItsOwnOffsets(t *testing.T) {
	r := newRigWith(t, S2)
	r.writeNoise(true, 70)
	must(t, r.log.Allocator.Preallocate())
	must(t, r.log.Allocator.Expire(MinSize))
	must(t, r.log.Recovery.Reset(r.log.Origin(), 0, 0))
	r.resume()
	must(t, r.log.Allocator.Preallocate())
	r.writeAndFind(40)
}

func TestACompressedFileThatIsCutShortIsNotTheEndOfTheLog(t *testing.T) {
	r := newRigWith(t, S2)
	r.writeNoise(true, 70)
	resize := func(size int64) {
		must(t, disk.With(r.log.disk, r.log.path(0), disk.Writable, func(f disk.File) error { return errors.Join(f.Truncate(size), f.Sync()) }))
	}
	resize(4 * disk.BlockSize)
	if _, err := r.replay(); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), fmt.Sprint("prepared with ", fileSize(MinSize, true))) {
		t.Fatalf("got %v", err)
	}
	resize(fileSize(MinSize, true))
	r.resume()
	if len(r.found) < 10 {
		t.Errorf("found %d frames", len(r.found))
	}
}

func TestDamageInTheLastBatchOfAShrunkFileIsNotATornTail(t *testing.T) {
	r := newRigWith(t, S2)
	for MinSize-len(r.image) > 2000 {
		r.write(true, "a")
	}
	offset := int64(len(r.image))
	r.image = append(r.image, make([]byte, MinSize-offset)...)
	last := Frame(r.image[offset+BatchHeaderSize:])
	r.log.Secrets().Seal(last, offset+BatchHeaderSize, 2, 0)
	b := &Batch{Offset: offset, Blocks: r.image[disk.AlignDown(offset):], Length: len(last)}
	r.writeBatch(b, WriteDurable)
	must(t, r.log.Allocator.Shrink())
	f := r.log.find(0)
	if f.size.Load() == fileSize(MinSize, true) {
		t.Fatal("the file has not shrunk")
	}
	r.patch(f.path, f.stored.Load()-8, []byte("xx"))
	if tail := r.resume(); tail != (Tail{End: MinSize}) || !slices.Contains(r.found, "!") {
		t.Errorf("found %v and %+v", r.found, tail)
	}
}
