package flush

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// A loop is a lane's owner. Its writes stay in flight until finish.
type loop struct {
	*Lane
	rig    *rig
	driver disk.Driver
	// files has the file of each write so far.
	files []disk.File
}

// newLoop returns once a worker has opened the first segment, and the workers are idle.
func (r *rig) newLoop() *loop {
	driver, err := r.log.Disk().NewDriver(maxInFlight)
	must(r.t, err)
	l := &loop{rig: r, driver: driver}
	l.Lane = r.NewLane(func(op disk.Op, tag int) error {
		l.files = append(l.files, op.File)
		return driver.Add(op, tag)
	})
	must(r.t, r.Sync(r.t.Context(), r.mustAppend()))
	synctest.Wait()
	return l
}

// append gives the workers every chance to take the write before the lane does.
func (l *loop) append(size int) (end int64, started bool) {
	reservation, ok := l.Reserve(size, Message, anyOrder)
	if !ok {
		l.rig.t.Fatal("the lane has no room")
	}
	end = l.rig.fill(reservation)
	synctest.Wait()
	return end, l.Start()
}

// finish completes the lane's writes, and any that it starts meanwhile.
func (l *loop) finish() {
	for l.IsBusy() {
		results, err := l.driver.Finish(nil)
		must(l.rig.t, err)
		for _, result := range results {
			l.Complete(result)
		}
		l.Start()
		l.Apply()
	}
}

func TestALaneWritesWithoutAWorker(t *testing.T) {
	for _, mode := range []Mode{Sync, Async} {
		withRig(t, Config{Mode: mode, Interval: interval}, func(t *testing.T, r *rig) {
			l := r.newLoop()
			end, started := l.append(small)
			synctest.Wait()
			if !started || r.Acknowledged(end) {
				t.Errorf("%s: the write is not in flight on the lane", mode)
			}
			l.finish()
			if !r.Acknowledged(end) {
				t.Errorf("%s: the lane has not acknowledged its write", mode)
			}
		})
	}
}

func TestAStopWaitsForALanesWrite(t *testing.T) {
	for _, mode := range []Mode{Sync, Async} {
		withRig(t, Config{Mode: mode, Interval: interval}, func(t *testing.T, r *rig) {
			l := r.newLoop()
			end, _ := l.append(small)
			drained := make(chan error, 1)
			go func() { drained <- r.Drain() }()
			synctest.Wait()
			if len(drained) > 0 {
				t.Errorf("%s: the stop did not wait", mode)
			}
			l.finish()
			must(t, <-drained)
			if r.Committer.Durable() < end {
				t.Errorf("%s: the stop has left the write unsynced", mode)
			}
		})
	}
}

func TestALaneLeavesRolloverToAWorker(t *testing.T) {
	withRig(t, Config{Mode: Sync}, func(t *testing.T, r *rig) {
		l := r.newLoop()
		for end := int64(0); end < segment.MinSize; {
			var started bool
			end, started = l.append(small)
			l.finish()
			synctest.Wait()
			if !r.Acknowledged(end) || !started && end < segment.MinSize {
				t.Fatalf("at offset %d, started: %v, acknowledged: %v", end, started, r.Acknowledged(end))
			}
		}
		if len(slices.Compact(l.files)) != 1 {
			t.Error("the lane has opened the second segment")
		}
		_, started := l.append(small)
		l.finish()
		if !started {
			t.Error("the lane does not write in the second segment")
		}
	})
}

// openModes notes how each file was opened.
type openModes struct {
	disk.FS
	of map[disk.File]disk.OpenMode
}

func (m openModes) Open(path string, mode disk.OpenMode) (disk.File, error) {
	f, err := m.FS.Open(path, mode)
	m.of[f] = mode
	return f, err
}

func TestOnlyAsyncUnderALightLoadWritesThroughThePageCache(t *testing.T) {
	for _, mode := range []Mode{Sync, Async, Memory} {
		withRig(t, Config{Mode: mode, Interval: interval}, func(t *testing.T, r *rig) {
			modes := openModes{r.log.Disk().FS, map[disk.File]disk.OpenMode{}}
			r.log.Disk().FS = modes
			l := r.newLoop()
			for _, load := range []struct{ size, appends int }{{small, 2}, {large, 3}, {small, 16}} {
				for range load.appends {
					l.append(load.size)
					l.finish()
				}
				buffered := modes.of[l.files[len(l.files)-1]]&disk.Direct == 0
				if buffered != (mode == Async && load.size == small) {
					t.Errorf("%s, appends of %d bytes: buffered is %v", mode, load.size, buffered)
				}
			}
		})
	}
}
