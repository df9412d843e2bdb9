//go:build system

package crash

var replicaSabotages = []sabotage{
	{"a leader waits for nobody", "TestClusters", "internal/cluster/replica/insync.go", "l.store.Replicated(limit, copied)", "l.store.Replicated(max(limit, flush.Unlimited), max(copied, flush.Unlimited))"},
	{"anybody is elected", "TestClusters", "internal/cluster/replica/elected.go", "leaderless && slices.Contains(state.InSync, f.node())", "leaderless"},
	{"a follower is dropped without the ledger", "TestClusters", "internal/cluster/replica/insync.go", "l.unrecorded && l.record != nil", "len(leaving) == 0 && l.unrecorded && l.record != nil"},
	{"a better log is not taken", "TestClusters", "internal/cluster/replica/canvass.go", "if !r.isBetter(own) {", "if true {"},
	{"a master ignores its slaves' logs", "TestClusters", "internal/cluster/replica/fixed.go", "	if better {", "	if better && false {"},
	{"etcd's older state is believed", "TestClusters", "internal/cluster/replica/ledger.go", "case stored.isNewer(v.state) || stored.isSame(v.state):", "case true:\nif !stored.isNewer(v.state) { v.state = stored }"},
}
