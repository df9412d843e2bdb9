package segment

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

// A rig writes batches to a log on the simulated device, and replays it.
type rig struct {
	t      testing.TB
	device *simdisk.Device
	codec  Compression
	log    *Log
	writer *Writer
	// image is the first segment as it was written, up to the log's end.
	image []byte
	found []string
}

func newRig(t testing.TB) *rig { return newRigWith(t, Off) }

func newRigWith(t testing.TB, codec Compression) *rig {
	r := &rig{t: t, device: simdisk.New(1), codec: codec, image: make([]byte, HeaderSize)}
	must(t, r.device.Boot().MkdirAll("/s"))
	r.resume()
	must(t, r.log.Allocator.Preallocate())
	t.Cleanup(func() { _ = r.writer.Close() })
	return r
}

func (r *rig) Frame(_ int64, f Frame) error {
	if f.Kind() != KindBatchHeader {
		r.found = append(r.found, strings.TrimRight(string(f.Payload()), "."))
	}
	return nil
}

func (r *rig) Damage(Damage, int64, []byte) { r.found = append(r.found, "!") }

func (r *rig) replay() (tail Tail, err error) {
	if r.log, err = Open(r.device.Boot().Disk(), "/s", MinSize, true); err != nil {
		return tail, err
	}
	r.found, r.log.Compression = nil, r.codec
	return r.log.Recovery.Replay(r.t.Context(), 0, r)
}

func (r *rig) resume() Tail {
	tail, err := r.replay()
	must(r.t, err)
	if r.writer != nil {
		must(r.t, r.writer.Close())
	}
	r.writer, _, err = r.log.Recovery.Resume(tail)
	must(r.t, err)
	r.image = r.image[:max(tail.End, HeaderSize)]
	return tail
}

// write appends a batch with a frame of 700 bytes for each name, and returns its offset.
func (r *rig) write(durable bool, names ...string) int64 {
	offset := int64(len(r.image))
	r.image = append(r.image, make([]byte, BatchHeaderSize)...)
	for _, name := range names {
		f := append(append(make(Frame, FrameHeaderSize), name...), bytes.Repeat([]byte("."), 684-len(name))...)
		r.log.Secrets().Seal(f, int64(len(r.image)), 2, 0)
		r.image = append(r.image, f...)
	}
	b := &Batch{Offset: offset, Blocks: r.image[disk.AlignDown(offset):], Length: 700 * len(names)}
	r.writeBatch(b, map[bool]WriteKind{true: WriteDurable, false: WriteDirect}[durable])
	return offset
}

func (r *rig) writeBatch(b *Batch, kind WriteKind) {
	r.writer.Seal(b)
	write, err := r.writer.Prepare([]*Batch{b}, kind)
	must(r.t, err)
	must(r.t, r.log.disk.Writes.Do([]disk.Op{write.Op}))
	r.writer.Finish(&write)
}

func (r *rig) patch(path string, offset int64, data []byte) {
	must(r.t, disk.With(r.log.disk, path, disk.Writable, func(f disk.File) error {
		_, err := f.WriteAt(data, offset)
		return err
	}))
}

func TestATornWriteIsToldFromDamageByTheDurableWatermark(t *testing.T) {
	const inHeader, inFirst, inSecond = 20, BatchHeaderSize + 100, BatchHeaderSize + 800
	for _, c := range []struct {
		name    string
		durable bool
		after   func(*rig)
		hit     int64
		want    string
		torn    bool
	}{
		{"no watermark covers the last batch", true, func(*rig) {}, inSecond, "a", true},
		{"a later batch covers it", true, func(r *rig) { r.write(true, "d") }, inFirst, "a ! c d", false},
		{"so does an empty batch", true, func(r *rig) { r.write(true) }, inSecond, "a b !", false},
		{"so does the manifest", true, func(r *rig) { must(t, r.log.Manifest.AdvanceDurable(int64(len(r.image)))) }, inFirst, "a ! c", false},
		{"a damaged batch header costs no frame", true, func(r *rig) { r.write(true, "d") }, inHeader, "a ! b c d", false},
		{"an unsynced batch after it proves nothing", false, func(r *rig) { r.write(false, "d") }, inFirst, "a", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			r.write(c.durable, "a")
			offset := r.write(c.durable, "b", "c")
			c.after(r)
			r.patch(r.log.path(0), offset+c.hit, []byte("xx"))
			if tail := r.resume(); strings.Join(r.found, " ") != c.want || (tail.Torn > 0) != c.torn {
				t.Fatalf("found %v and %+v", r.found, tail)
			}
			// Whatever was cut stays gone, and the log goes on from the cut.
			if tail := r.resume(); tail.Torn != 0 {
				t.Errorf("the leftovers were not erased: %+v", tail)
			}
			r.write(true, "e")
			r.resume()
			if r.found[len(r.found)-1] != "e" || c.torn && len(r.found) != 2 {
				t.Errorf("after another start: %v", r.found)
			}
		})
	}
}

func TestLeftoversOfAnEarlierAttemptNeverCount(t *testing.T) {
	r := newRig(t)
	first := r.write(false, "old1", "old2")
	second := r.write(false, "old3")
	old := slices.Clone(r.image)
	r.patch(r.log.path(0), first, []byte("xx"))
	r.resume()
	r.write(true, "new1", "new2")

	r.patch(r.log.path(0), second, old[second:])
	if _, err := r.replay(); err != nil || !slices.Equal(r.found, []string{"new1", "new2"}) {
		t.Errorf("with a batch of the last epoch in the right place: %v, %v", r.found, err)
	}
	r.patch(r.log.path(0), second-700, old[second-700:second])
	if _, err := r.replay(); err != nil || r.found != nil {
		t.Errorf("with an old frame inside a new batch: %v, %v", r.found, err)
	}
}

func TestAReadErrorIsNotTheEndOfTheLog(t *testing.T) {
	r := newRig(t)
	r.write(true, "a")
	reads := 0
	r.device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
		if c.Op == "read" && c.Path == r.log.path(0) {
			reads++
			if reads > 1 { // the header is readable
				return syscall.EIO
			}
		}
		return nil
	}})
	if _, err := r.replay(); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
}

func TestNewerFormatsAreRejected(t *testing.T) {
	for words, change := range map[string]func(*identity){
		"format version 2": func(id *identity) { id.Version++ },
		"features 0x4":     func(id *identity) { id.Features = 4 },
	} {
		r := newRig(t)
		m := r.log.Manifest.current()
		change(&m.Identity)
		r.patch(r.log.Manifest.path, 0, encodeHeaderBlock(m))
		if _, err := r.replay(); !errors.Is(err, ErrIncompatible) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzReplay overwrites part of a durable log. Replay must yield, in order,
// exactly the frames whose bytes are still whole.
func FuzzReplay(f *testing.F) {
	f.Add(uint16(4100), []byte("junk"), uint16(0))
	f.Add(uint16(5000), []byte{}, uint16(4096))
	f.Add(uint16(0), make([]byte, 6000), uint16(0))
	f.Fuzz(func(t *testing.T, at uint16, junk []byte, copyFrom uint16) {
		r := newRig(t)
		offsets := map[string]int64{}
		for _, names := range [][]string{{"a"}, {"b", "c"}, {}, {"d", "e", "f"}} {
			offset := r.write(true, names...)
			for i, name := range names {
				offsets[name] = offset + BatchHeaderSize + 700*int64(i)
			}
		}
		must(t, r.log.Manifest.AdvanceDurable(int64(len(r.image))))
		// A copy of the log's own bytes, sync markers and all, is the hardest junk.
		junk = junk[:min(len(junk), MinSize/2)]
		if copyFrom > 0 {
			junk = slices.Concat(junk, r.image[int(copyFrom)%len(r.image):])
		}
		r.patch(r.log.path(0), int64(at)%int64(len(r.image)), junk)
		data, err := disk.ReadFile(r.log.disk, r.log.path(0), MinSize)
		must(t, err)
		var want []string
		for _, name := range strings.Fields("a b c d e f") {
			if bytes.Equal(data[offsets[name]:][:700], r.image[offsets[name]:][:700]) {
				want = append(want, name)
			}
		}
		tail, err := r.replay()
		reported := slices.Contains(r.found, "!")
		got := slices.DeleteFunc(r.found, func(name string) bool { return name == "!" })
		if err != nil || !slices.Equal(got, want) || tail.End != int64(len(r.image)) || len(want) < len(offsets) && !reported {
			t.Fatalf("got %v, %+v, %v, damage reported: %v; want %v", got, tail, err, reported, want)
		}
	})
}

// FuzzHeaderBlock gives any bytes a good checksum, so that the checks behind it are reached.
func FuzzHeaderBlock(f *testing.F) {
	f.Add(encodeHeaderBlock(segmentHeader{Identity: identity{Magic: segmentMagic, Version: formatVersion}, Size: MinSize, Span: MinSize})[:64], false)
	f.Add(encodeHeaderBlock(manifestState{Identity: identity{Magic: manifestMagic, Version: formatVersion}, Limit: MinSize})[:80], true)
	f.Add(encodeHeaderBlock(manifestState{Identity: identity{Magic: manifestMagic, Version: formatVersion}, Limit: MinSize, Durable: 2 * MinSize})[:80], true)
	f.Fuzz(func(t *testing.T, data []byte, isManifest bool) {
		r := newRig(t)
		r.write(true, "a")
		sector := make([]byte, sectorSize)
		copy(sector, data)
		id := r.log.StoreID()
		copy(sector[16:], id[:])
		be.PutUint32(sector[sectorSize-4:], crc32.Checksum(sector[:sectorSize-4], castagnoli))
		if isManifest {
			r.patch(r.log.Manifest.path, 0, sector)
			r.patch(r.log.Manifest.path, disk.BlockSize, sector)
		} else {
			r.patch(r.log.path(0), 0, sector)
		}
		tail, err := r.replay()
		if err != nil && !errors.Is(err, ErrIncompatible) && !errors.Is(err, ErrCorrupt) || err == nil && tail.End > r.log.Limit() {
			t.Fatalf("got %+v, %v", tail, err)
		}
	})
}

// Replicas of different builds exchange an Origin, and scripts read Damage.
func TestJSONKeysStay(t *testing.T) {
	origin, err := json.Marshal(Origin{Secrets: Secrets{SyncMarker: 1, Seed: 2}})
	must(t, err)
	damage, err := json.Marshal(Damage{File: "f", Position: 1, Length: 2, Compressed: true})
	must(t, err)
	if !strings.HasSuffix(string(origin), `"Secrets":{"Mark":1,"Seed":2}}`) || string(damage) != `{"File":"f","Position":1,"Length":2,"Packed":true}` {
		t.Errorf("got %s and %s", origin, damage)
	}
}
