package registrar_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/cluster/namesrv/registrar"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var must = harness.Must

type nameServer struct {
	*namesrv.Server
	t        *testing.T
	listener *net.TCPListener
	stop     func()
}

// newNameServer takes connections, and answers none until start.
func newNameServer(t *testing.T) *nameServer {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	s := &nameServer{t: t, listener: listener, stop: func() {}}
	t.Cleanup(func() {
		s.stop()
		must(t, listener.Close())
	})
	return s
}

// start begins with an empty table each time.
func (s *nameServer) start() *nameServer {
	s.stop()
	logger := slog.New(slog.NewTextHandler(s.t.Output(), nil))
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	s.Server, s.stop = namesrv.New(logger), func() {
		cancel()
		serving.Wait()
	}
	serving.Go(func() { server.Serve(ctx, s.listener, server.Options{Logger: logger}, s.Open) })
	return s
}

func (s *nameServer) route(topic string) string {
	conn, err := client.Dial(s.t.Context(), s.listener.Addr().String())
	must(s.t, err)
	defer conn.Close()
	response, err := conn.Do(s.t.Context(), client.Request{Header: wire.Header{Code: wire.GetRoute}, Fields: client.Fields{"topic": topic}}, wire.NoTopic)
	must(s.t, err)
	if response.Code == wire.NoTopic {
		return "none"
	}
	var route wire.Route
	must(s.t, json.Unmarshal(response.Body, &route))
	return fmt.Sprint(route.Brokers[0].Addresses, route.Queues[0].Perm)
}

func (s *nameServer) comesToRoute(topic, want string) {
	s.t.Helper()
	harness.Eventually(s.t, "the route of "+topic+" is "+want, func() bool { return s.route(topic) == want })
}

// node returns a registrar of broker b with topic t.
func node(t *testing.T, address string, builtin *namesrv.Server, remotes ...*nameServer) *registrar.Registrar {
	config := registrar.Config{Cluster: "c", Broker: "b", Address: address, Builtin: builtin, RetryInterval: 20 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	config.Ask = func(context.Context, string) (registrar.Peer, error) {
		return registrar.Peer{}, errors.New("the address is made up")
	}
	for _, s := range remotes {
		config.Namesrvs = append(config.Namesrvs, s.listener.Addr().String())
	}
	r := registrar.New(config)
	t.Cleanup(r.Close)
	r.SetTopics(map[string]topics.Config{"t": topics.Plain(4)})
	return r
}

func learns(t *testing.T, r *registrar.Registrar, broker, replica string) {
	t.Helper()
	harness.Eventually(t, "the master is "+broker, func() bool {
		gotBroker, gotReplica := r.Master()
		return gotBroker == broker && gotReplica == replica
	})
}

func TestRolesChange(t *testing.T) {
	for _, kind := range []string{"remote", "built-in"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newNameServer(t).start()
			x, y := node(t, "x:1", s.Server), node(t, "y:1", nil, s)
			if kind == "remote" {
				x = node(t, "x:1", nil, s)
			}
			y.SetRole(registrar.Role{ID: 2, Term: 1})
			s.comesToRoute("t", "map[2:y:1] 4")
			x.SetRole(registrar.Role{Term: 1, ReplicaAddress: "0.0.0.0:2"})
			learns(t, y, "x:1", "x:2")

			y.SetRole(registrar.Role{Term: 2, ReplicaAddress: "y:2"})
			learns(t, y, "", "")
			s.comesToRoute("t", "map[0:y:1] 6")
			x.PutTopic("late", topics.Plain(1))
			x.SetRole(registrar.Role{Term: 1})
			x.Settle()
			if s.route("t") != "map[0:y:1] 6" || s.route("late") != "none" {
				t.Errorf("the deposed master made the routes %s and %s", s.route("t"), s.route("late"))
			}
			x.SetRole(registrar.Role{ID: 1, Term: 2})
			learns(t, x, "y:1", "y:2")
			s.comesToRoute("t", "map[0:y:1 1:x:1] 6")

			node(t, "z:1", nil, s).SetRole(registrar.Role{Term: 3, ReplicaAddress: "z:2"})
			s.comesToRoute("t", "map[0:z:1 1:x:1] 6")
			x.Refresh()
			learns(t, x, "z:1", "z:2")

			x.Withdraw()
			s.comesToRoute("t", "map[0:z:1] 6")
			x.SetTopics(map[string]topics.Config{"reopened": topics.Plain(1)})
			x.SetRole(registrar.Role{Term: 4})
			s.comesToRoute("reopened", "map[0:x:1] 6")
			s.comesToRoute("t", "none")
		})
	}
}

func TestARestartedNameServerFillsUpAndAStalledOneHoldsUpNobody(t *testing.T) {
	t.Parallel()
	stalled, s := newNameServer(t), newNameServer(t).start()
	r := node(t, "x:1", nil, stalled, s)
	r.SetRole(registrar.Role{})
	for i := range 1000 {
		r.PutTopic(fmt.Sprint(i), topics.Plain(1))
	}
	r.DropTopic("t")
	s.comesToRoute("999", "map[0:x:1] 6")
	s.comesToRoute("t", "none")
	s.start().comesToRoute("999", "map[0:x:1] 6")
	stalled.start().comesToRoute("999", "map[0:x:1] 6")
	r.Close()
	s.comesToRoute("999", "none")
}

func TestARegistrarReportsThatEveryNameServerRejectsIt(t *testing.T) {
	t.Parallel()
	first, second := newNameServer(t).start(), newNameServer(t).start()
	holders := []*registrar.Registrar{node(t, "x:1", nil, first), node(t, "x:1", nil, second)}
	for _, holder := range holders {
		holder.SetRole(registrar.Role{})
	}
	first.comesToRoute("t", "map[0:x:1] 6")
	second.comesToRoute("t", "map[0:x:1] 6")
	r := node(t, "y:1", newNameServer(t).start().Server, first, second)
	must(t, r.RegistrationErr())
	r.SetRole(registrar.Role{})
	harness.Eventually(t, "both name servers reject it", func() bool { return r.RegistrationErr() != nil })
	holders[1].Close()
	harness.Eventually(t, "one accepts it", func() bool { return r.RegistrationErr() == nil })
}
