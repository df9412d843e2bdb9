package e2e

import (
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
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

func TestADrainHoldsForGRPCProducers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	conn, err := grpc.NewClient(f.at.GRPC.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer func() { must(t, conn.Close()) }()
	service, topic := api.NewMessagingServiceClient(conn), &api.Resource{Name: queue.Topic}
	ctx := metadata.AppendToOutgoingContext(t.Context(), api.HeaderClientID, "producer")
	sees := func(permission api.Permission, code api.Code) {
		t.Helper()
		route, err := service.QueryRoute(ctx, &api.QueryRouteRequest{Topic: topic})
		must(t, err)
		sent, err := service.SendMessage(ctx, &api.SendMessageRequest{Messages: []*api.Message{
			{Topic: topic, Body: []byte("b"), SystemProperties: &api.SystemProperties{MessageId: "id", MessageType: api.MessageType_NORMAL}},
		}})
		must(t, err)
		if queues := route.GetMessageQueues(); len(queues) == 0 || queues[0].GetPermission() != permission || sent.GetStatus().GetCode() != code {
			t.Errorf("want %v and %v; the route is %v, and a send gives %v", permission, code, route, sent)
		}
	}
	f.do(request(wire.DrainBroker, "", "action", wire.DrainStart))
	sees(api.Permission_READ, api.Code_OK)
	f.do(request(wire.DrainBroker, "", "action", wire.DrainStart, "graceMillis", "0"))
	sees(api.Permission_READ, api.Code_FORBIDDEN)
	f.do(request(wire.DrainBroker, "", "action", wire.DrainUndo))
	sees(api.Permission_READ_WRITE, api.Code_OK)
}
