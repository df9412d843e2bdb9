package wait

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWatermarkWakesOnlyThoseItReaches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Watermark
		broken := errors.New("broken")
		results := make(chan error, 3)
		for _, target := range []int64{5, 10, 11} {
			go func() { results <- m.Wait(t.Context(), target) }()
		}
		synctest.Wait()
		m.Advance(10)
		m.Advance(3)
		synctest.Wait()
		if len(results) != 2 || <-results != nil || <-results != nil || m.Load() != 10 {
			t.Fatalf("at %d, the wrong waits ended", m.Load())
		}
		m.Fail(broken)
		if !errors.Is(<-results, broken) || !errors.Is(m.Wait(t.Context(), 11), broken) || m.Wait(t.Context(), 10) != nil {
			t.Fatal("a failure must end the waits for higher values, and only those")
		}
		m.Fail(nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := m.Wait(ctx, 11); !errors.Is(err, context.DeadlineExceeded) || len(m.watchers) != 0 {
			t.Fatalf("got %v with %d waiters left", err, len(m.watchers))
		}
	})
}

func TestSlowLockCanBeGivenUp(t *testing.T) {
	var l SlowLock
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := l.LockContext(ctx); err != nil {
		t.Fatalf("a free lock gave %v", err)
	}
	if err := l.LockContext(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("a held lock gave %v", err)
	}
}

func TestAWatcherIsWokenOnceAtItsLastTarget(t *testing.T) {
	var m Watermark
	var woken []error
	w := Watcher{Wake: func(err error) { woken = append(woken, err) }}
	notify := func(target int64, wantWaiting bool, wantErr error) {
		t.Helper()
		if waiting, err := m.Notify(&w, target); waiting != wantWaiting || !errors.Is(err, wantErr) {
			t.Fatalf("for %d got %v, %v", target, waiting, err)
		}
	}
	notify(5, true, nil)
	notify(10, true, nil)
	m.Advance(9)
	if len(woken) != 0 {
		t.Fatal("it was woken at its earlier target")
	}
	m.Advance(10)
	m.Advance(11)
	notify(11, false, nil)
	if len(woken) != 1 || woken[0] != nil || m.Cancel(&w) {
		t.Fatalf("it was woken with %v", woken)
	}
	notify(12, true, nil)
	if !m.Cancel(&w) {
		t.Fatal("it was not waiting")
	}
	m.Advance(12)
	notify(13, true, nil)
	broken := errors.New("broken")
	m.Fail(broken)
	notify(13, false, broken)
	if len(woken) != 2 || !errors.Is(woken[1], broken) {
		t.Fatalf("it was woken with %v", woken)
	}
}
