package replica

import "testing"

func TestWhichTailsACrashOfTheMasterExplains(t *testing.T) {
	const shared, syncEpoch, laterSyncEpoch, otherEpoch = 100, 1, 2, 3
	goesAlone, needsSlave := policy{synchronous: true, mayGoAlone: true}, policy{synchronous: true}
	for name, c := range map[string]struct {
		policy    policy
		slave     string
		committed int64
		epochs    []int64
		want      bool
	}{
		"the last batch of an epoch":             {goesAlone, "member", shared, []int64{syncEpoch, 0}, true},
		"the first batch of an epoch":            {goesAlone, "member", shared, []int64{otherEpoch, 0, laterSyncEpoch, shared}, true},
		"a batch that is known to be committed":  {goesAlone, "member", shared + 1, []int64{syncEpoch, 0}, false},
		"an epoch that the master has forgotten": {goesAlone, "member", shared, []int64{syncEpoch, 0, otherEpoch, shared}, false},
		"an asynchronous epoch":                  {policy{}, "member", shared, []int64{otherEpoch, 0}, false},
		"a slave that the master waits for":      {needsSlave, "member", shared, []int64{syncEpoch, 0}, false},
		"a slave that was retired":               {needsSlave, "retired", shared, []int64{syncEpoch, 0}, true},
	} {
		m := master{localNode: newLocalNode(&Member{}), policy: c.policy}
		m.members.change(func(f *membersFile) {
			f.SyncEpochs, f.Retired = []uint64{syncEpoch, laterSyncEpoch}, []string{"retired"}
		})
		h := hello{Node: Node{Address: c.slave}, History: history(0, c.committed, shared+50, c.epochs...)}
		if got := m.crashExplains(h, shared); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
