package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// pushing is the heartbeat of a push consumer of group g, as stock clients fill it in.
func pushing(clientID, model, fromWhere, tags string) client.Request {
	return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"consumerDataSet":[{"groupName":"g","consumeType":"CONSUME_PASSIVELY","messageModel":%q,`+
		`"consumeFromWhere":"CONSUME_FROM_%s","subscriptionDataSet":[{"topic":"t","subString":%q,"expressionType":"TAG"}]}]}`, clientID, model, fromWhere, tags))
}

var pushingAll = pushing("c", "CLUSTERING", "LAST_OFFSET", "*")

var deletion = request(wire.DeleteTopic, "", "topic", "t")

func TestARunningConsumerSkipsNothingOfABackup(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.sendMany(3, "kept")
	f.do(commit("g", 2))
	f.restart()
	backup := t.TempDir()
	_, err := store.Backup(t.Context(), f.config.Dir, backup, store.BackupOptions{})
	must(t, err)
	f.sendMany(5, "lost")
	f.config.Dir = backup
	f.restart()
	f.sendMany(6, "new")
	f.do(pushingAll)
	f.isSentTo(pushPull(8, 8), 2)
	f.pulls(pushPull(2, 2), "0 next 9 of 9: kept"+strings.Repeat(" new", 6))
}

func TestAConsumerOfASlavesDroppedTailIsSentBack(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	master.send("", "shared")
	master.become(node.AsyncMaster, nil)
	slave := newSlave(master, store.Options{})
	master.awaitSlave()
	master.Close()
	must(t, master.stop())
	slave.redial()
	slave.do(commit("g", 3))
	slave.Close()
	must(t, slave.stop())

	master.start()
	master.sendMany(4, "new")
	slave.start()
	harness.Eventually(t, "the master has the slave's offset", func() bool {
		offset, err := master.Offset(t.Context(), with(position("g"), "setZeroIfNotFound", "false"))
		return err == nil && offset == 1
	})
	master.isSentTo(with(queue.PullRequest(3, 1, "*", 0), "consumerGroup", "g"), 1)
}
