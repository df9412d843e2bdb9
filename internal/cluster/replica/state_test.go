package replica

import (
	"log/slog"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/store"
)

func TestWhichLogsHaveAPosition(t *testing.T) {
	committed := Position{Epoch: 2, Offset: 300}
	for name, c := range map[string]struct {
		log  store.History
		want bool
	}{
		"it ends there":                {history(0, 0, 300, 1, 0, 2, 200), true},
		"a later epoch begins there":   {history(0, 0, 400, 1, 0, 2, 200, 3, 300), true},
		"retention has passed it":      {history(300, 0, 400, 3, 300), true},
		"it is shorter":                {history(0, 0, 299, 1, 0, 2, 200), false},
		"an older epoch's longer tail": {history(0, 0, 400, 1, 0), false},
		"it is empty":                  {history(0, 0, 0), false},
	} {
		if got := committed.isIn(c.log); got != c.want || !(Position{}).isIn(c.log) {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestANodeWithoutTheCommittedPositionLeadsOnlyIfNobodyMayHaveIt(t *testing.T) {
	own, holder := &replicaInfo{History: history(0, 400, 400, 1, 0)}, &replicaInfo{History: history(0, 300, 300, 1, 0, 2, 200)}
	for name, c := range map[string]struct {
		candidate
		mayLead bool
	}{
		"all lack it":              {candidate{infos: map[string]*replicaInfo{"b": own}}, true},
		"a member is absent":       {candidate{absent: []string{"b"}}, false},
		"a member cannot say":      {candidate{tooOld: []string{"b"}}, false},
		"a diverged member has it": {candidate{infos: map[string]*replicaInfo{"b": holder}}, false},
	} {
		c.election = &election{localNode: newLocalNode(&Member{Logger: slog.New(slog.DiscardHandler)})}
		c.state.Committed = Position{Epoch: 2, Offset: 300}
		if err := c.checkCommitted(own); (err == nil) != c.mayLead {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
