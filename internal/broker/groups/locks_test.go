package groups

import (
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func TestALockLastsOneLeaseFromItsRenewal(t *testing.T) {
	table := LockTable{groups: map[string]map[*store.Queue]lock{}}
	q, start := new(store.Queue), time.Now()
	for i, step := range []struct {
		client string
		after  time.Duration
		want   bool
	}{{"a", 0, true}, {"b", LockLease - 1, false}, {"a", LockLease - 1, true}, {"b", LockLease, false}, {"b", 2 * LockLease, true}, {"a", 2 * LockLease, false}} {
		now := start.Add(step.after)
		if got, _ := table.Lock("g", q, step.client, now, quota.High); got != step.want || !table.HoldsAny("g", now) {
			t.Fatalf("step %d: got %v", i, got)
		}
		table.Expire(now)
	}
	end := start.Add(3 * LockLease)
	if table.HoldsAny("g", end) || table.HoldsAny("other", start) {
		t.Error("a group without a live lock holds one")
	}
	table.Expire(end)
	if table.renewals.Len() != 0 || len(table.groups) != 0 {
		t.Errorf("%d locks are left", table.renewals.Len())
	}
}
