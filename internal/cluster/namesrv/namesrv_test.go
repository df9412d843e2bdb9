package namesrv

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var must = harness.Must

// A peer is a connection to a name server.
type peer struct {
	*client.Conn
	t       *testing.T
	address string
}

func start(t *testing.T) peer {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	logger := slog.New(slog.DiscardHandler)
	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(ctx, listener, server.Options{Logger: logger}, New(logger).Open) })
	t.Cleanup(func() {
		stop()
		serving.Wait()
		must(t, listener.Close())
	})
	return peer{t: t, address: listener.Addr().String()}.another()
}

func (p peer) another() peer {
	conn, err := client.Dial(p.t.Context(), p.address)
	must(p.t, err)
	p.t.Cleanup(conn.Close)
	return peer{conn, p.t, p.address}
}

func (p peer) do(request client.Request) *wire.Command {
	p.t.Helper()
	response, err := p.Do(p.t.Context(), request)
	must(p.t, err)
	return response
}

func (p peer) refuses(request client.Request, words string) {
	p.t.Helper()
	if _, err := p.Do(p.t.Context(), request); err == nil || !strings.Contains(err.Error(), words) {
		p.t.Errorf("got %v; want an error with %q", err, words)
	}
}

// route gives each broker's addresses and permission.
func (p peer) route(topic string) (text string) {
	response, err := p.Do(p.t.Context(), about(wire.GetRoute, "", "topic", topic), wire.NoTopic)
	must(p.t, err)
	if response.Code == wire.NoTopic {
		return "none"
	}
	var route wire.Route
	must(p.t, json.Unmarshal(response.Body, &route))
	for i, b := range route.Brokers {
		text += fmt.Sprint(b.Addresses, route.Queues[i].Perm)
	}
	return text
}

func (p peer) routes(topic, want string) {
	p.t.Helper()
	if got := p.route(topic); got != want {
		p.t.Errorf("the route of %s is %s, want %s", topic, got, want)
	}
}

func (p peer) comesToRoute(topic, want string) {
	p.t.Helper()
	harness.Eventually(p.t, "the route is "+want, func() bool { return p.route(topic) == want })
}

// about is a request from a node of broker b.
func about(code int, address string, pairs ...string) client.Request {
	return with(client.Request{
		Header: wire.Header{Code: code}, Fields: client.Fields{"clusterName": "c", "brokerName": "b", "brokerAddr": address},
	}, pairs...)
}

func with(r client.Request, pairs ...string) client.Request {
	for i := 0; i < len(pairs); i += 2 {
		r.Fields[pairs[i]] = pairs[i+1]
	}
	return r
}

func version(term int) string {
	return fmt.Sprintf(`{"counter":3,"stateVersion":%d,"timestamp":1700000000000}`, term)
}

// stock is a registration as Apache's brokers make it.
func stock(address string, id, term int, topics ...string) client.Request {
	rows := make([]string, len(topics))
	for i, name := range topics {
		rows[i] = fmt.Sprintf(`%q:{"attributes":{},"perm":6,"readQueueNums":4,"topicName":%[1]q,"writeQueueNums":4}`, name)
	}
	body := fmt.Appendf(nil, `{"filterServerList":[],"topicConfigSerializeWrapper":{"dataVersion":%s,"topicConfigTable":{%s}}}`,
		version(term), strings.Join(rows, ","))
	r := about(wire.RegisterBroker, address, "brokerId", fmt.Sprint(id), "haServerAddr", "ha-"+address,
		"bodyCrc32", fmt.Sprint(crc32.ChecksumIEEE(body)&math.MaxInt32))
	r.Body = body
	return r
}

func claimOf(address string, id, term int) client.Request { return stock(address, id, term, "t", "u") }

func TestTopicsAddUpUnlessTheListIsWhole(t *testing.T) {
	p := start(t)
	p.refuses(stock("x:1", 0, 0, "t"), "all its topics")
	p.do(claimOf("x:1", 0, 0))
	p.do(stock("x:1", 0, 0, "v"))
	single := about(wire.RegisterTopic, "", "topic", "w")
	single.Body = []byte(`{"queueDatas":[{"brokerName":"b","perm":4,"readQueueNums":1,"writeQueueNums":1}]}`)
	p.do(single)
	p.routes("t", "map[0:x:1] 6")
	p.routes("v", "map[0:x:1] 6")
	p.routes("w", "map[0:x:1] 4")

	p.do(about(wire.DeleteRoute, "", "topic", "v", "clusterName", "other"))
	p.routes("v", "map[0:x:1] 6")
	p.do(about(wire.DeleteRoute, "", "topic", "v"))
	p.routes("v", "none")

	p.do(with(stock("x:1", 0, 0, "u"), wire.FieldAllTopics, "true"))
	p.routes("t", "none")
	p.do(about(wire.UnregisterBroker, "x:1"))
	p.routes("u", "none")
}

func TestASlaveLearnsItsMasterAndOutlivesIt(t *testing.T) {
	slave := start(t)
	master := slave.another()
	if answer := slave.do(claimOf("y:1", 1, 0)); answer.Field("masterAddr") != nil {
		t.Errorf("a master came from nowhere: %s", answer.Fields)
	}
	slave.routes("t", "map[1:y:1] 4")
	master.do(claimOf("x:1", 0, 0))
	answer := slave.do(stock("y:1", 1, 0, "t", "stale"))
	if got := fmt.Sprintf("%s %s", answer.Field("masterAddr"), answer.Field("haServerAddr")); got != "x:1 ha-x:1" {
		t.Errorf("the slave was told %q", got)
	}
	slave.routes("t", "map[0:x:1 1:y:1] 6")
	slave.routes("stale", "none")
	const nodes = `{"brokerMemberGroup":{"cluster":"c","brokerName":"b","brokerAddrs":{"0":"x:1","1":"y:1"}}}`
	if got := slave.do(about(wire.GetBrokerNodes, "")).Body; string(got) != nodes {
		t.Errorf("the nodes are %s", got)
	}
	master.Close()
	slave.comesToRoute("t", "map[1:y:1] 4")
}

func TestADeposedMasterDoesNotWinItsIDBack(t *testing.T) {
	x := start(t)
	y := x.another()
	x.do(claimOf("x:1", 0, 1))
	y.do(claimOf("y:1", 1, 1))
	y.do(claimOf("y:1", 0, 2))
	x.refuses(claimOf("x:1", 0, 1), "belongs to y:1")
	x.another().refuses(claimOf("x:1", 0, 1), "belongs to y:1")
	x.do(about(wire.UnregisterBroker, "x:1", "brokerId", "0"))
	x.routes("t", "map[0:y:1] 6")

	y.Close()
	x.comesToRoute("t", "none")
	x.refuses(claimOf("x:1", 0, 1), "newer term")
	x.do(claimOf("x:1", 0, 3))
	x.do(claimOf("x:1", 2, 3))
	x.routes("t", "map[2:x:1] 4")
}

func TestWithinATermTheHolderKeepsTheID(t *testing.T) {
	x := start(t)
	y := x.another()
	x.do(claimOf("x:1", 0, 0))
	y.refuses(claimOf("y:1", 0, 0), "belongs to x:1")
	x.routes("t", "map[0:x:1] 6")
	for _, want := range []string{"y:1", ""} {
		if got := x.do(claimOf("x:1", 0, 0)).Field(wire.FieldRival); string(got) != want {
			t.Errorf("the holder is told of the rival %q, want %q", got, want)
		}
	}
	x.do(about(wire.UnregisterBroker, "x:1"))
	y.do(claimOf("y:1", 0, 0))
	x.routes("t", "map[0:y:1] 6")
}

func TestOnlyReplicasShareAName(t *testing.T) {
	p := start(t)
	of := func(store string, claim client.Request) client.Request {
		return with(claim, wire.FieldAllTopics, "true", wire.FieldStore, store)
	}
	p.do(of("ours", claimOf("x:1", 1, 0)))
	p.another().refuses(of("theirs", claimOf("y:1", 0, 7)), "another store")
	p.another().refuses(claimOf("y:1", 0, 7), "another store")
	p.do(of("", claimOf("z:1", 2, 0))) // a slave that has yet to copy
	p.do(of("ours", claimOf("y:1", 0, 0)))
	p.routes("t", "map[0:y:1 1:x:1 2:z:1] 6")
}

func TestAnOldConnectionTakesOnlyItsOwnNodes(t *testing.T) {
	old := start(t)
	fresh := old.another()
	old.do(claimOf("x:1", 0, 0))
	old.do(claimOf("y:1", 1, 0))
	fresh.do(claimOf("x:1", 0, 0))
	old.Close()
	fresh.comesToRoute("t", "map[0:x:1] 6")
}

func TestVersionsAndSilence(t *testing.T) {
	p := start(t)
	changed := func(term int) string {
		query := about(wire.QueryDataVersion, "x:1")
		query.Body = []byte(version(term))
		return string(p.do(query).Field("changed"))
	}
	unknown := changed(0)
	p.do(claimOf("x:1", 0, 0))
	p.do(about(wire.BrokerHeartbeat, "x:1"))
	if got := fmt.Sprintln(unknown, changed(0), changed(1)); got != "true false true\n" {
		t.Errorf("changed: %s", got)
	}
	p.do(with(claimOf("x:1", 0, 0), "heartbeatTimeoutMillis", "1"))
	p.comesToRoute("t", "none")
}

func TestBadRegistrationsAndLimits(t *testing.T) {
	p := start(t)
	for words, pairs := range map[string][]string{
		"bodyCrc32": {"bodyCrc32", "7"}, "negative": {"brokerId", "-1"}, "host:port": {"brokerAddr", "x"},
		"missing": {"brokerName", ""}, "limit of 255": {"clusterName", strings.Repeat("c", 256)},
	} {
		p.refuses(with(claimOf("x:1", 0, 0), pairs...), words)
	}
	compressed := with(claimOf("x:1", 0, 0), "bodyCrc32", "0")
	compressed.Body = []byte("x\xda")
	p.refuses(compressed, "compressedRegister")
	if got := p.do(about(wire.GetClusterInfo, "")).Body; string(got) != `{"brokerAddrTable":{},"clusterAddrTable":{}}` {
		t.Errorf("refusals left %s", got)
	}

	for id := range maxNodes {
		p.do(claimOf(fmt.Sprint("x:", id), id, 0))
	}
	p.refuses(claimOf("y:1", maxNodes, 0), "32 nodes")
	p.refuses(with(claimOf("y:1", 0, 0), "clusterName", "other"), "in use in cluster c")
	for i := 1; i < maxBrokers; i++ {
		p.do(with(claimOf("y:1", 0, 0), "brokerName", fmt.Sprint(i)))
	}
	p.refuses(with(claimOf("y:1", 0, 0), "brokerName", "more"), "1024 brokers")
}
