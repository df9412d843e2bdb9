package server

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheReserveServesOldestAndNewestByTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r reserve
		var served []int
		impatient, giveUp := context.WithCancel(t.Context())
		for _, i := range []int{1, 4, 2, 0, 3} {
			ctx := t.Context()
			if i == 2 {
				ctx = impatient
			}
			go func() {
				if r.acquire(ctx, 1, time.Duration(i)) {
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
