//go:build system

package crash

var storeSabotages = []sabotage{
	{"a reader does not wait for the mending", "TestClusters", "internal/storage/store/read.go", "s.mendSlots(ctx, out.slots[i:i+1], noTimeout)", "ctx.Err()"},
	{"views are not made anew after a mending", "TestClusters", "internal/storage/store/repair.go", "w.Doubtful || !inViews", "inViews && false"},
	{"a replica that is away counts as having nothing", "TestClusters", "internal/storage/store/repair.go", "case absent != nil && was != lost:", "case false:"},
	{"no snapshot before expiry", "TestCrashes", "internal/storage/store/retention.go", "s.keeper.snapshotCovers < cut", "false"},
	{"no sync of copies before expiry", "TestCrashes", "internal/storage/store/retention.go", "s.Sync(context.Background())", "context.Background().Err()"},
	{"a sweep ends too few timers", "TestCrashes", "internal/storage/store/timers.go", "entries[len(entries)-1].Key", "entries[0].Key"},
	{"readers see unsynced messages", "TestCrashes", "internal/storage/store/derived.go", "return v.awaited",
		"for _, q := range v.unstaged { q.visible.Advance(q.applied) }; return v.awaited"},
}
