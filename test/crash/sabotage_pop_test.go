//go:build system

package crash

const popDir = "internal/broker/pop/"

var popSabotages = []sabotage{
	{"a snapshot leaves out the leases", "TestCrashes", "internal/storage/store/snapshot.go", "s.leases.table.copy().frames()...", "[]control{}..."},
	{"a recalled timer is relocated", "TestCrashes", "internal/storage/store/pending.go", "m.reader.timers.withoutRecalled(entries)", "entries, error(nil)"},
	{"a follower does not set the feature bit", "TestClusters", "internal/storage/store/recover.go", "BeforeFollow: r.noteFrames", "BeforeFollow: func([]byte) error { return nil }"},
	{"a message is received before its lease is stored", "TestBrokerCrashes", "internal/broker/receive.go", "Receipt{write: out.Receipt()}", "Receipt{}"},
	{"an ack is acknowledged before it is stored", "TestBrokerCrashes", popDir + "settle.go", "r.To)) })\n\treturn receipt, err\n", "r.To)) })\n_ = receipt; return store.Receipt{}, err\n"},
	{"an ordered group gets past a hidden message", "TestBrokerCrashes", popDir + "take.go", "if !isDue && !isRepeat {", "if !isDue && !isRepeat { return t.takeNew(ctx, c)"},
}
