//go:build system

package crash

const replicaDir = "internal/cluster/replica/"

var replicaSabotages = []sabotage{
	{"a leader waits for nobody", "TestClusters", replicaDir + "insync.go", "SetReplicated(limit, replicated)", "SetReplicated(max(limit, store.Unlimited), max(replicated, store.Unlimited))"},
	{"anybody is elected", "TestClusters", replicaDir + "election.go", "leaderless && slices.Contains(state.InSync, self)", "leaderless"},
	{"a follower is dropped without etcd", "TestClusters", replicaDir + "insync.go", "s.unrecorded && s.term != nil", "len(leaving) == 0 && s.unrecorded && s.term != nil"},
	{"a better log is not taken", "TestARestoredNodeTakesABetterLogWhenEtcdIsEmpty", replicaDir + "candidate.go", "if !other.isBetter(own) {", "if true {"},
	{"the committed position is ignored", "TestClusters", replicaDir + "candidate.go", "if committed.isIn(own.History) {", "if true {"},
	{"the state lists no members", "TestTwoEmptiedNodesWaitForOneThatIsOutOfSync", replicaDir + "watcher.go", "stored.Revision, w.members.all()", "stored.Revision, nil"},
	{"a master ignores its slaves' logs", "TestClusters", replicaDir + "startup.go", "err == nil && better {", "err == nil && better && false {"},
	{"a master does not wait for its slaves", "TestClusters", replicaDir + "master.go", "if !m.needsSlave() || m.hasLinked {", "if true {"},
	{"etcd's older state is believed", "TestClusters", replicaDir + "watcher.go", "case stored.isNewer(w.state) || stored.isSame(w.state):", "case true:\nif !stored.isNewer(w.state) { w.state = stored }"},
}
