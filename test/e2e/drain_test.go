package e2e

import (
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func (f *fixture) isInWriteRoutes() bool {
	shares, err := f.dial(f.at.Namesrv).Route(f.t.Context(), queue.Topic)
	must(f.t, err)
	return shares[0].Writable
}

func TestADrainPassesToThePromotedSlave(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	master.become(node.SyncMaster, nil)
	slave := newSlave(master, store.Options{})
	master.awaitSlave()
	master.do(request(wire.DrainBroker, "", "action", wire.DrainStart, "graceMillis", "0"))
	slave.redial()
	slave.rejects(request(wire.DrainBroker, "", "action", wire.DrainUndo), wire.Unavailable, "slave")
	must(t, master.stop())

	slave.become(node.AsyncMaster, nil)
	slave.redial()
	if slave.isInWriteRoutes() {
		t.Error("the new master is in the write routes")
	}
	slave.do(request(wire.DrainBroker, "", "action", wire.DrainStatus))
	slave.rejects(queue.SendRequest(nil, []byte("b")), wire.NoPermission, "being drained")
	slave.do(request(wire.DrainBroker, "", "action", wire.DrainUndo))
	slave.send("", "b")
}

func TestOnlyAnAdminDrainsAndSeesTheSettings(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withACL)
	writer := f.as(user(t, "writer"))
	for _, action := range []string{wire.DrainStart, wire.DrainStatus, wire.DrainUndo} {
		writer.rejects(request(wire.DrainBroker, "", "action", action), wire.NoPermission, "admin")
	}
	writer.rejects(request(wire.GetSettings, ""), wire.NoPermission, "admin")
	f.rejects(request(wire.DrainBroker, "", "action", "stop"), wire.BadParameter, `"stop"`)
}
