//go:build system

package crash

var groupSabotages = []sabotage{
	{"an update takes two reservations", "TestCrashes", "internal/storage/store/update.go", "receipt, err := c.appender.appendIf(ctx, p, all, frames,",
		"if len(all) > 0 { first, err := c.appender.append(ctx, p, all, nil); if err != nil { return Receipt{}, err }; _ = c.pipeline.AwaitSubmitted(ctx, first.end) }; " +
			"receipt, err := c.appender.appendIf(ctx, priorityControl, nil, frames,"},
	{"a commit does not wait for a snapshot", "TestCrashes", "internal/storage/store/update.go", "s.withLock(ctx, &s.catalog.mu,", "s.withLock(ctx, &new(Catalog).mu,"},
}
