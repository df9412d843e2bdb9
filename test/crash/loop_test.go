package crash

import (
	"context"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// An eventLoop writes the log through a lane, as a front end's loop does. Each of its operations completes by itself.
type eventLoop struct {
	process *simdisk.Process
	lane    *flush.Lane
	events  chan func()
	writes  int
}

func startLoop(s *store.Store, process *simdisk.Process) *eventLoop {
	l := &eventLoop{process: process, events: make(chan func())}
	l.lane = s.NewLane(func(op disk.Op, tag int) error {
		l.writes++
		go l.perform(op, tag)
		return nil
	})
	go func() {
		for event := range l.events {
			event()
			l.lane.Start()
			l.lane.Apply()
		}
	}()
	return l
}

func (l *eventLoop) perform(op disk.Op, tag int) {
	// None of these calls fails on a simulated device. The result has the operation's error.
	driver, _ := l.process.NewDriver(1)
	_ = driver.Add(op, tag)
	results, _ := driver.Finish(nil)
	l.events <- func() { l.lane.Complete(results[0]) }
}

// submit falls back to a call that waits, on the caller's goroutine.
func (l *eventLoop) submit(ctx context.Context, list *store.AppendList) {
	submitted := make(chan bool, 1)
	l.events <- func() { submitted <- list.TrySubmit(l.lane) }
	if !<-submitted {
		list.Submit(ctx)
	}
}

// stop follows the store's Close, which has waited for the lane. It returns how many writes that has made.
func (l *eventLoop) stop() (writes int) {
	result := make(chan int, 1)
	l.events <- func() { result <- l.writes }
	close(l.events)
	return <-result
}
