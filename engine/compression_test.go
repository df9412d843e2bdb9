package engine_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/test/harness"
)

var codecs = []engine.Compression{engine.CompressS2, engine.CompressZstd}

func (f *fixture) logSize() (size int64) {
	for _, data := range harness.Files(f.t, f.dir+"/commitlog") {
		size += int64(len(data))
	}
	return size
}

func TestCompressionChangesBetweenStarts(t *testing.T) {
	f, end := newFixture(t, engine.Options{}), int64(0)
	for i, codec := range []engine.Compression{engine.CompressS2, engine.CompressOff, engine.CompressZstd, engine.CompressS2, engine.CompressOff} {
		f.close()
		if i%2 == 1 {
			f.removeDerivedFiles()
		}
		f.options.Compression = codec
		f.open().fill(end, end+700)
		end += 700
		f.expectAll(end)
	}
	var read, found engine.Records
	defer read.Release()
	defer found.Release()
	for offset := int64(0); offset < end; offset += 97 {
		must(t, f.queues[0].Read(t.Context(), offset, engine.ReadOptions{MaxCount: 1}, &read))
		for r := range read.All() {
			must(t, f.ReadAt(t.Context(), r.LogOffset(), &found))
			if !slices.Equal(offsetsOf(&found), []int64{offset}) {
				t.Fatalf("the log offset of message %d finds %v", offset, offsetsOf(&found))
			}
		}
	}
	f.close()
	if len(f.verify().Damage) > 0 {
		t.Errorf("got %+v", f.verify())
	}
}

func TestRetentionCountsWhatIsOnTheDisk(t *testing.T) {
	for _, codec := range codecs {
		f := newFixture(t, engine.Options{Compression: codec, RetentionSize: 2 << 20})
		f.fill(0, 3000)
		harness.Eventually(t, "the files are within the limit", func() bool { return f.logSize() <= f.options.RetentionSize })
		f.expectAll(3000)
		if f.Stats().LogBytes < 2*f.options.RetentionSize {
			t.Errorf("%s keeps only %d bytes of log", codec, f.Stats().LogBytes)
		}
	}
}

// Large batches are compressed beside the writer, and what does not shrink must still fit in its segment.
func TestBodiesThatDoNotShrink(t *testing.T) {
	for _, codec := range codecs {
		f := newFixture(t, engine.Options{Compression: codec, SegmentSize: 4 << 20, BufferSize: 1, Flush: engine.FlushMemory})
		random, bodies := rand.NewChaCha8([32]byte{}), make([][]byte, 300)
		for i := range bodies {
			bodies[i] = make([]byte, 1+random.Uint64()%200_000)
			if i < 200 || i%2 == 0 {
				_, _ = random.Read(bodies[i])
			}
			_, err := f.queues[0].Submit(t.Context(), engine.Message{Body: bodies[i]})
			must(t, err)
		}
		f.close()
		f.open()
		var records engine.Records
		for from, same := int64(0), 0; same < len(bodies); from = records.Next() {
			must(t, f.queues[0].Read(t.Context(), from, engine.ReadOptions{}, &records))
			for r := range records.All() {
				if !bytes.Equal(r.Body(), bodies[same]) {
					t.Fatalf("%s changed message %d", codec, same)
				}
				same++
			}
		}
		records.Release()
	}
}

func TestDamageToACompressedLogCostsOnlyItsChunks(t *testing.T) {
	const messages, perChunk = 900, 52 // a chunk is at most one of fill's batches
	random := rand.New(rand.NewPCG(1, 2))
	harmless := 0
	for round := range 24 {
		f := newFixture(t, engine.Options{Compression: codecs[round%2]})
		f.fill(0, messages)
		f.close()
		path := f.files("commitlog")[random.IntN(4)]
		data, err := os.ReadFile(path)
		must(t, err)
		used := len(bytes.TrimRight(data, "\x00"))
		junk := make([]byte, 1+random.IntN(30))
		_, _ = rand.NewChaCha8([32]byte{byte(round)}).Read(junk)
		harness.Patch(t, path, int64(4096+random.IntN(used-4096-len(junk))), junk)
		if round%3 == 0 {
			f.flip(path, 20) // its header too
		}
		damage := f.verify().Damage
		if round%4 < 2 {
			f.removeDerivedFiles()
		}
		// A few bytes of junk can be harmless: they may equal the old ones, or move a match within a run of equal bytes.
		missing := f.open().expect(messages)
		if len(damage) == 0 && len(missing) == 0 && round%3 != 0 {
			harmless++
		} else if len(missing) > 2*perChunk || len(damage) == 0 || damage[0].File != path {
			t.Errorf("round %d: %d messages are missing, and verify found %v", round, len(missing), damage)
		}
		f.fill(messages, messages+10)
		f.close()
	}
	if harmless > 4 {
		t.Errorf("in %d rounds the junk did no damage", harmless)
	}
}
