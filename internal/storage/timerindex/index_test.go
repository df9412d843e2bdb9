package timerindex

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/runfile"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

func newIndex(fs disk.FS) *Index { return New(fs, "/", 7, 300, wait.NewSignal()) }

func TestItAgreesWithASortedList(t *testing.T) {
	for seed := range uint64(20) {
		random, fs := rand.New(rand.NewPCG(seed, 0)), simdisk.New(seed).Boot()
		x, now, offset := newIndex(fs), int64(1000), int64(0)
		var pending []Entry
		add := func(key Key) {
			offset += 10
			e := Entry{Key: key, LogOffset: offset}
			x.Add(e)
			pending = append(pending, e)
		}
		for range 150 {
			expectAscent(t, x, pending, random)
			switch random.IntN(6) {
			case 0, 1:
				for range random.IntN(200) {
					add(Key{now + random.Int64N(500), offset + 10})
				}
			case 2, 3:
				now += random.Int64N(100) - 30 // the clock also goes back
				limit := 1 + random.IntN(300)
				due, err := x.Due(now, limit)
				must(t, err)
				slices.SortFunc(pending, func(a, b Entry) int { return a.compare(b.Key) })
				n := 0
				for n < min(limit, len(pending)) && pending[n].Due <= now {
					n++
				}
				if !slices.Equal(due.Entries, pending[:n]) || n == 0 && len(pending) > 0 && due.Next != pending[0].Due {
					t.Fatalf("seed %d: got %d due and the next at %d; want %d", seed, len(due.Entries), due.Next, n)
				}
				pending = pending[n:]
				if n > 0 {
					add(Key{now - 50, offset + 10}) // it was on its way meanwhile
					x.Advance(Watermark{due.Below, due.Entries[n-1].Key})
				}
			case 4:
				entries, err := x.InRange(0, random.Int64N(offset+1))
				must(t, err)
				if len(entries) > 0 {
					last := entries[len(entries)-1].LogOffset
					pending = slices.DeleteFunc(pending, func(e Entry) bool { return e.LogOffset <= last })
					for _, e := range entries {
						add(e.Key)
					}
					x.Advance(Watermark{last + 1, Last})
				}
			case 5:
				state, err := x.State(x.Capture(0))
				must(t, errors.Join(err, x.RemoveUnknown(x.Behind)))
				if files, _ := fs.List("/" + DirName); len(files) != len(state.Closed) {
					t.Fatalf("seed %d: %d files for %d runs", seed, len(files), len(state.Closed))
				}
				x = newIndex(fs)
				x.Restore(state)
			}
		}
		if len(x.watermarks) > 20 {
			t.Errorf("seed %d: %d watermarks are kept", seed, len(x.watermarks))
		}
	}
}

func TestAChangedByteIsFoundAndRebuilt(t *testing.T) {
	fs := simdisk.New(1).Boot()
	x := newIndex(fs)
	var all []Entry
	for i := range int64(301) {
		all = append(all, Entry{Key: Key{i, i}, LogOffset: 1 + i})
		x.Add(all[i])
	}
	must(t, x.Flush())
	must(t, disk.With(fs, x.dir.Path(1), disk.Writable, func(f disk.File) error {
		_, err := f.WriteAt([]byte{1}, blockSize) // it would put one timer off for ever
		return err
	}))
	_, err := x.Due(1000, 1000)
	damaged, ok := errors.AsType[*runfile.DamagedError](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	must(t, x.Rebuild(damaged, func(add func(Entry)) error {
		for _, e := range all[damaged.FirstOffset-1 : damaged.LastOffset] {
			add(e)
		}
		return nil
	}))
	must(t, x.Flush())
	if due, err := x.Due(1000, 1000); err != nil || !slices.Equal(due.Entries, all) {
		t.Errorf("got %d timers, %v", len(due.Entries), err)
	}
}
