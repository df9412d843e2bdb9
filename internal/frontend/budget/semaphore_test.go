package budget

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestTheSemaphoreServesOldestAndNewestByTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s semaphore
		var served []int
		canceled, cancel := context.WithCancel(t.Context())
		for _, i := range []int{1, 4, 2, 0, 3} {
			ctx := t.Context()
			if i == 2 {
				ctx = canceled
			}
			go func() {
				if s.acquire(ctx, 1, Priority(i)) {
					served = append(served, i)
					s.release(1)
				}
			}()
			synctest.Wait()
		}
		cancel()
		synctest.Wait()
		s.release(1)
		synctest.Wait()
		if !slices.Equal(served, []int{0, 4, 1, 3}) || !s.tryAcquire(1) || s.tryAcquire(1) {
			t.Errorf("served %v, and %d is free", served, s.free)
		}
	})
}
