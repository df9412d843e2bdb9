//go:build system

package crash

var replicaSabotages = []sabotage{
	{"a leader waits for nobody", "TestClusters", "internal/cluster/replica/insync.go", "l.store.Replicated(limit, copied)", "l.store.Replicated(max(limit, flush.Unlimited), max(copied, flush.Unlimited))"},
	{"anybody is elected", "TestClusters", "internal/cluster/replica/election.go", "leaderless && slices.Contains(state.InSync, f.node())", "leaderless"},
	{"a follower is dropped without the ledger", "TestClusters", "internal/cluster/replica/insync.go", "l.unrecorded && l.record != nil", "len(leaving) == 0 && l.unrecorded && l.record != nil"},
	{"a better log is not taken", "TestClusters", "internal/cluster/replica/candidate.go", "if !r.isBetter(own) {", "if true {"},
	{"a master ignores its slaves' logs", "TestClusters", "internal/cluster/replica/master.go", "err == nil && better {", "err == nil && better && false {"},
	{"a master does not wait for its slaves", "TestClusters", "internal/cluster/replica/master.go", "if !m.needsSlave() || m.hadFollower.Load() {", "if true {"},
	{"the committed position is ignored", "TestClusters", "internal/cluster/replica/candidate.go", "if !state.Committed.isIn(own.History) {", "if false {"},
	{"etcd's older state is believed", "TestClusters", "internal/cluster/replica/metadata.go", "case stored.isNewer(v.state) || stored.isSame(v.state):", "case true:\nif !stored.isNewer(v.state) { v.state = stored }"},
}
