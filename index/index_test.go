package index

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/runfile"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

func key(n int64) []byte { return []byte(strconv.FormatInt(n%37, 10)) }

// filled indexes records 1 to 1000, each at its number as log offset and time.
// They end up in files, in full runs and in the open one.
func filled(t *testing.T, fs disk.FS) *Index {
	x := New(fs, "/", 1, 90, wait.NewSignal())
	for n := int64(1); n <= 1000; n++ {
		x.Add(uint32(n%2), &record.Labels{SpacedKeys: key(n)}, Location{n, 91}, n)
		if n == 800 {
			must(t, x.Flush())
		}
	}
	x.Publish()
	return x
}

func search(x *Index, q Query) (found []int64, err error) {
	err = x.Search(q, func(at Location) bool {
		found = append(found, at.LogOffset)
		return true
	})
	return found, err
}

func TestSearchAgreesWithAScan(t *testing.T) {
	fs := simdisk.New(1).Boot()
	x, random := filled(t, fs), rand.New(rand.NewPCG(1, 1))
	state, err := x.State(x.Capture(1001, false))
	must(t, err)
	restored := New(fs, "/", 1, 90, wait.NewSignal())
	restored.Restore(state)
	for _, x := range []*Index{filled(t, simdisk.New(1).Boot()), restored} {
		for range 300 {
			q := Query{uint32(random.IntN(2)), key(random.Int64N(37)), random.Int64N(500), random.Int64N(1100), random.Int64N(300), 700 + random.Int64N(400)}
			var want []int64
			for n := min(1000, q.To, q.LogEnd-1); n >= max(1, q.From, q.LogStart); n-- {
				if uint32(n%2) == q.Topic && slices.Equal(key(n), q.Key) {
					want = append(want, n)
				}
			}
			if got, err := search(x, q); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%+v: got %v, %v; want %v", q, got, err, want)
			}
		}
	}
}

func TestEveryByteOfAFileIsChecked(t *testing.T) {
	fs := simdisk.New(1).Boot()
	x := filled(t, fs)
	f := x.Files()[0]
	image, err := disk.ReadFile(fs, x.dir.Path(f.FirstOffset), 1<<20)
	must(t, errors.Join(err, x.Check(f)))
	for i := range image {
		image[i]++
		must(t, disk.ReplaceWith(fs, x.dir.Path(f.FirstOffset), image))
		if !errors.As(x.Check(f), new(*runfile.DamagedError)) {
			t.Fatalf("a change of byte %d went unnoticed", i)
		}
		image[i]--
	}
}

func TestTimesTooFarApartForOneRun(t *testing.T) {
	x := New(simdisk.New(1).Boot(), "/", 1, 90, wait.NewSignal())
	const later = 1 << 33
	x.Add(1, &record.Labels{UniqueKey: []byte("k")}, Location{1, 91}, 5)
	x.Add(1, &record.Labels{UniqueKey: []byte("k")}, Location{2, 91}, 5+later)
	x.Publish()
	if got, err := search(x, Query{1, []byte("k"), later, 2 * later, 0, 3}); err != nil || !slices.Equal(got, []int64{2}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestRunsOfSeveralBlocks(t *testing.T) {
	const runKeys, keys = 10 * blockKeys, 22*blockKeys + 1
	fs := simdisk.New(1).Boot()
	x := New(fs, "/", 1, runKeys, wait.NewSignal())
	var want []int64
	for n := int64(1); n <= keys+blockKeys; n++ {
		if n == keys { // The open run is small enough to go in the state.
			state, err := x.State(x.Capture(n, false))
			must(t, err)
			x = New(fs, "/", 1, runKeys, wait.NewSignal())
			x.Restore(state)
		}
		x.Add(1, &record.Labels{UniqueKey: key(n)}, Location{n, 91}, n)
		must(t, x.Flush()) // so that the next run reuses the blocks
		if slices.Equal(key(n), key(1)) {
			want = append(want, n)
		}
	}
	x.Publish()
	slices.Reverse(want)
	if got, err := search(x, Query{1, key(1), 0, 2 * keys, 0, 2 * keys}); err != nil || !slices.Equal(got, want) || len(x.Files()) != 2 {
		t.Errorf("got %d of %d records, in %d files: %v", len(got), len(want), len(x.Files()), err)
	}
}
