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
		if err := m.Wait(ctx, 11); !errors.Is(err, context.DeadlineExceeded) || len(m.waiting) != 0 {
			t.Fatalf("got %v with %d waiters left", err, len(m.waiting))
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
