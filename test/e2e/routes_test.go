package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// on returns the fixture with a new connection to an address.
func (f *fixture) on(address fmt.Stringer) *fixture {
	other := *f
	other.Conn = f.dial(address)
	return &other
}

// responds checks that the body of a request's response has each of the parts.
func (f *fixture) responds(request client.Request, parts ...string) {
	f.t.Helper()
	body := string(f.do(request).Body)
	for _, part := range parts {
		if !strings.Contains(body, part) {
			f.t.Errorf("request %d: got %s; want it to have %s", request.Code, body, part)
		}
	}
}

func TestTheNameServerDescribesTheCluster(t *testing.T) {
	f := newFixture(t, store.Options{})
	names, address := f.on(f.at.Namesrv), f.at.Broker.String()
	names.responds(request(wire.GetClusterInfo, ""), `"brokerAddrs":{"0":"`+address+`"}`, `"clusterAddrTable":{"DefaultCluster":["broker-a"]}`)
	names.responds(request(wire.GetTopicList, ""), `{"topicList":["DefaultCluster","DefaultCluster_REPLY_TOPIC","TBW102","broker-a","t"]}`)
	names.responds(request(wire.GetClusterTopics, "", "cluster", "other"), `{"topicList":[]}`)
	names.responds(request(wire.GetSystemRoutes, ""), `["DefaultCluster","broker-a"],"brokerAddr":"`+address)
	names.rejects(request(wire.UpdateNamesrvConfig, "a=b"), wire.NoPermission, "remotely")

	route := request(wire.GetRoute, "", "topic", "t")
	wiped := names.do(request(wire.WipeWritePerm, "", "brokerName", "broker-a")).Field("wipeTopicCount")
	names.responds(route, `"perm":4`)
	added := names.do(request(wire.AddWritePerm, "", "brokerName", "broker-a")).Field("addTopicCount")
	names.responds(route, `"perm":6`)
	if string(wiped) != "5" || string(added) != "5" {
		t.Errorf("wiped %s topics, and added %s", wiped, added)
	}

	value := func(code int) client.Request { return request(code, "", "namespace", "n", "key", "k", "value", "v") }
	names.do(value(wire.PutKV))
	names.rejects(with(value(wire.PutKV), "value", strings.Repeat("x", 9000)), wire.BadParameter, "limit")
	if got := names.do(value(wire.GetKV)).Field("value"); string(got) != "v" {
		t.Errorf("the value is %q", got)
	}
	names.do(value(wire.DeleteKV))
	names.rejects(value(wire.GetKV), wire.NotFound, "no key")
}

func TestADeletedTopicTakesItsRouteMessagesAndOffsets(t *testing.T) {
	f := newFixture(t, store.Options{})
	names, deleteRoute := f.on(f.at.Namesrv), request(wire.DeleteRoute, "", "topic", "t")
	f.send("", "old")
	f.do(commit("g", 1))
	names.rejects(deleteRoute, wire.SystemError, "still has")
	f.rejects(request(wire.DeleteTopic, "", "topic", wire.AutoCreateTopic), wire.BadParameter, "reserved")
	for range 2 {
		f.do(request(wire.DeleteTopic, "", "topic", "t"))
	}
	names.do(deleteRoute)
	names.rejects(request(wire.GetRoute, "", "topic", "t"), wire.NoTopic, "does not exist")

	f.send("", "new")
	for range 2 {
		if got := outcome(f.pull(queue.PullRequest(0, 32, "*", 0))); got != "0 next 1 of 1: new" || f.offset(position("g")) != 0 {
			t.Errorf("the topic came back as %q", got)
		}
		f.restart()
	}
}
