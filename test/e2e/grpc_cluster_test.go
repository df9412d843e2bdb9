package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func (c *grpcClient) awaitBrokers(topic, want string) {
	c.t.Helper()
	var got string
	defer func() {
		if got != want {
			c.t.Logf("the route has %s", got)
		}
	}()
	harness.Eventually(c.t, "the route has "+want, func() bool {
		got = c.brokersOf(topic)
		return got == want
	})
}

func inAnHour(s *api.SystemProperties) {
	s.DeliveryTimestamp = timestamppb.New(time.Now().Add(time.Hour))
}

func (c *grpcClient) tryRecall(handle string) *api.Status {
	return statusOf(c.RecallMessage(c.ctx(), &api.RecallMessageRequest{Topic: resource("t"), RecallHandle: handle}))
}

// recalls tries again, since on a busy host another node may answer too late.
func (c *grpcClient) recalls(sent *api.SendResultEntry) {
	c.t.Helper()
	harness.Eventually(c.t, "the message is recalled", func() bool { return c.tryRecall(sent.RecallHandle).Err() == nil })
}

func TestRecallsArePassedOnOverOneConnection(t *testing.T) {
	t.Parallel()
	a := newFixture(t, store.Options{}, func(f *fixture) { f.config.StoreTimeout = time.Minute })
	b := newFixture(t, store.Options{}, func(f *fixture) {
		f.config.BrokerName, f.config.NamesrvListen, f.config.Namesrvs = "broker-b", "", []string{a.at.Namesrv.String()}
		f.config.MaxConnections, f.config.StoreTimeout = 8, time.Minute
	})
	awaitShares(t, a.at.Namesrv, "t", a, b)
	c, sent := a.grpc(), b.grpc().send(grpcMessage("t", "body", inAnHour))[0]
	var recalling sync.WaitGroup
	for range 64 {
		recalling.Go(func() { c.expect(c.tryRecall(sent.RecallHandle), api.Code_OK, "") })
	}
	recalling.Wait()
	c.expect(c.tryRecall(sent.RecallHandle+strings.Repeat("=", 8<<10)), api.Code_BAD_REQUEST, "limit")
}

// The other master sees only the first one's key, so the first must check the client's rights.
func TestARecallThatIsPassedOnKeepsToTheACL(t *testing.T) {
	t.Parallel()
	a := newFixture(t, store.Options{}, withACL, func(f *fixture) { f.config.StoreTimeout = time.Minute })
	b := newFixture(t, store.Options{}, withACL, func(f *fixture) {
		f.config.BrokerName, f.config.NamesrvListen, f.config.Namesrvs = "broker-b", "", []string{a.at.Namesrv.String()}
		f.config.StoreTimeout = time.Minute
	})
	must(t, b.CreateTopic(t.Context(), "u", 1))
	names := a.dial(a.at.Namesrv)
	harness.Eventually(t, "the second master has registered both topics", func() bool {
		shares, _ := names.Route(t.Context(), "u") // A topic that nobody has is an error.
		return len(shares) == 1
	})
	c, sent := a.grpc(), b.grpc().as("writer").send(grpcMessage("t", "body", inAnHour))[0]
	c.expect(c.tryRecall(sent.RecallHandle), api.Code_UNAUTHORIZED, "no access key")
	for _, name := range []string{"reader", "other", "clerk"} {
		c.expect(c.as(name).tryRecall(sent.RecallHandle), api.Code_UNAUTHORIZED, "PUB on topic")
	}
	other := c.as("other")
	c.expect(statusOf(other.RecallMessage(other.ctx(), &api.RecallMessageRequest{Topic: resource("u"), RecallHandle: sent.RecallHandle})), api.Code_BAD_REQUEST, `for topic "t"`)
	const recalls = `protocol_type="remoting",request_code="recall_message"`
	if strings.Contains(b.getAs(b.id, "/metrics"), recalls) {
		t.Error("a recall that was refused has been passed on")
	}
	c.expect(c.as("writer").tryRecall(sent.RecallHandle), api.Code_OK, "")
	harness.Eventually(t, "the second master has counted the recall", func() bool {
		return strings.Contains(b.getAs(b.id, "/metrics"), recalls+`,response_code="success"`)
	})
}

func TestASlavePassesARecallOnToItsMaster(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	master.become(node.AsyncMaster, nil)
	slave := newFixture(t, store.Options{})
	slave.config.Dir, slave.config.NamesrvListen, slave.config.Namesrvs = t.TempDir(), "", []string{master.at.Namesrv.String()}
	slave.become(node.Slave, master)
	master.awaitSlave()
	slave.grpc().recalls(master.grpc().send(grpcMessage("t", "body", inAnHour))[0])
}

func TestGRPCRoutesReachEveryMaster(t *testing.T) {
	t.Parallel()
	names, stopNames := startNamesrv(t, "127.0.0.1:0")
	joining := func(name string, change func(*node.Config)) *fixture {
		return newFixture(t, store.Options{}, func(f *fixture) {
			f.config.BrokerName, f.config.NamesrvListen, f.config.Namesrvs = name, "", []string{names.String()}
			change(&f.config)
		})
	}
	a := joining("a", func(*node.Config) {})
	b := joining("b", func(c *node.Config) { c.GRPCAdvertise = "b.example" })
	without := joining("c", func(c *node.Config) { c.GRPCListen = "" })
	must(t, without.CreateTopic(t.Context(), "elsewhere", 1))
	awaitShares(t, names, "t", a, b, without)
	awaitShares(t, names, "elsewhere", without)

	atA, atB := a.grpc(), b.grpc()
	for _, c := range []*grpcClient{atA, atB} {
		c.awaitBrokers("t", fmt.Sprintf("a=%v b=b.example:%d", a.at.GRPC, b.at.GRPC.Port()))
	}
	atA.expect(statusOf(atA.route("elsewhere")), api.Code_FORBIDDEN, "--grpc-listen on c")
	if !a.log.has("a master has no gRPC port") {
		t.Error("the master that is left out is not logged")
	}
	assigned, err := atA.QueryAssignment(atA.ctx(), &api.QueryAssignmentRequest{Topic: resource("t"), Group: resource("g")})
	if must(t, err); len(assigned.Assignments) != 2 || assigned.Assignments[1].MessageQueue.Id != -1 {
		t.Errorf("the assignments are %v", assigned)
	}

	// Each new topic has one master, whichever is asked, and keeps it.
	owners := map[string]bool{}
	for i := range 8 {
		topic := fmt.Sprint("new", i)
		var before string
		harness.Eventually(t, "the topic has a route", func() bool { // A name server has only a second to answer.
			before = atA.brokersOf(topic)
			return before != ""
		})
		owners[before[:1]] = true
		map[string]*grpcClient{"a": atA, "b": atB}[before[:1]].send(grpcMessage(topic, "body"))
		for _, c := range []*grpcClient{atA, atB} {
			if after := c.brokersOf(topic); after != "" && after != before {
				t.Errorf("the route of %s was %s, and is %s", topic, before, after)
			}
			c.awaitBrokers(topic, before)
		}
	}
	if len(owners) != 2 {
		t.Errorf("new topics go to %v", owners)
	}
	atA.recalls(atB.send(grpcMessage("t", "body", inAnHour))[0])
	stopNames()
	atA.expect(statusOf(atA.route("t")), api.Code_INTERNAL_SERVER_ERROR, "no name server answers")
}

func TestAGRPCLeaseOutlastsASwapOfRoles(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	master.become(node.SyncMaster, nil)
	c := master.grpc()
	harness.Eventually(t, "a master without its slave refuses", func() bool {
		return c.trySend(grpcMessage("t", "refused")).GetCode() == api.Code_HA_NOT_AVAILABLE
	})
	slave := newSlave(master, store.Options{})
	master.awaitSlave()
	harness.Eventually(t, "the master takes sends", func() bool { return c.trySend(grpcMessage("t", "body")).Err() == nil })
	_, leased := c.tryReceive(receiving("t"))
	if len(leased) == 0 {
		t.Fatal("received nothing")
	}
	// The slave's port was open before it had a broker.
	atSlave := slave.grpc()
	atSlave.cannotReceive(receiving("t"), api.Code_HA_NOT_AVAILABLE, "slave")

	must(t, master.stop())
	slave.become(node.AsyncMaster, nil)
	c = slave.grpc()
	harness.Eventually(t, "the new master takes the handle", func() bool { return c.ack("t", receiptOf(leased[0])).Err() == nil })
	c.hasNothing("t")
}
