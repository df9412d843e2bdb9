//go:build system

package crash

var storeSabotages = []sabotage{
	{"a reader does not wait for the repair", "TestDamageWhileTheSlavesAreAway", "internal/storage/store/queue_read.go", "r.repairSlots(ctx, out.slots[i:i+1], noTimeout)", "ctx.Err()"},
	{"derived structures are not rebuilt after a repair", "TestClusters", "internal/storage/store/repair.go", "inDerived || hasGaps", "hasGaps && false"},
	{"a replica that is away counts as having nothing", "TestDamageWhileTheSlavesAreAway", "internal/storage/store/damage.go", "case unreachable != nil && was != lost:", "case false:"},
	{"no snapshot before expiry", "TestCrashes", "internal/storage/store/retention.go", "r.snapshotter.covers < cut", "false"},
	{"no sync of copies before expiry", "TestCrashes", "internal/storage/store/retention.go", "r.syncAll(context.Background())", "context.Background().Err()"},
	{"a delivered watermark covers too few timers", "TestCrashes", "internal/storage/store/timers.go", "entries[len(entries)-1].Key", "entries[0].Key"},
	{"readers see unsynced messages", "TestCrashes", "internal/storage/store/derived.go", "return d.queues.awaited",
		"for _, q := range d.queues.unstaged { q.visible.Advance(q.applied) }; return d.queues.awaited"},
}
