package server

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestTheReserveServesOldestAndNewestByTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r reserve
		var served []int
		impatient, giveUp := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{t.Context(), t.Context(), impatient, t.Context(), t.Context()} {
			go func() {
				if r.acquire(ctx, 1) {
					served = append(served, i)
					r.release(1)
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		r.release(1)
		synctest.Wait()
		if !slices.Equal(served, []int{0, 4, 1, 3}) || !r.tryAcquire(1) || r.tryAcquire(1) {
			t.Errorf("served %v, and %d is free", served, r.free)
		}
	})
}
