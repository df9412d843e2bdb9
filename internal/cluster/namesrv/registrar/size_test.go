package registrar_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/cluster/namesrv/registrar"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func manyTopics(count int, prefix string) map[string]topics.Config {
	configs := map[string]topics.Config{"t": topics.Plain(4)}
	for i := range count {
		configs[fmt.Sprint(prefix, i)] = topics.Plain(1)
	}
	return configs
}

func TestEveryTopicThatABrokerMayHaveGetsItsRoute(t *testing.T) {
	for prefix, count := range map[string]int{"short": 100_003, strings.Repeat("n", 245): 30_000} {
		s := newNameServer(t).start()
		r := node(t, "x:1", nil, s)
		r.PutTopic("stale", topics.Plain(1))
		r.SetRole(registrar.Role{})
		s.comesToRoute("stale", "map[0:x:1] 6")
		r.SetTopics(manyTopics(count, prefix))
		s.comesToRoute("stale", "none")
		for i := 0; i < count; i += count / 100 {
			if got := s.route(fmt.Sprint(prefix, i)); got != "map[0:x:1] 6" || s.route("t") != got {
				t.Fatalf("of %d topics, number %d has the route %s", count, i, got)
			}
		}
		r.Close()
	}
}

func TestARegistrationCostsWhatHasChanged(t *testing.T) {
	builtin, s := newNameServer(t).start(), newNameServer(t).start()
	r := node(t, "x:1", builtin.Server, s)
	r.SetTopics(manyTopics(20_000, "t"))
	r.SetRole(registrar.Role{})
	s.comesToRoute("t19999", "map[0:x:1] 6")
	for range 2 { // so that no registration of all the topics is still under way
		r.PutTopic("t", topics.Plain(4))
		r.Refresh()
		r.Settle()
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r.PutTopic("new", topics.Plain(1))
	r.DropTopic("t0")
	r.Refresh()
	r.Settle()
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; bytes > 512<<10 {
		t.Errorf("two changes allocated %d bytes", bytes)
	}
	for _, s := range []*nameServer{builtin, s} {
		s.comesToRoute("new", "map[0:x:1] 6")
		s.comesToRoute("t0", "none")
	}

	// A route that is deleted at the name server alone comes back.
	conn, err := client.Dial(t.Context(), s.listener.Addr().String())
	must(t, err)
	defer conn.Close()
	_, err = conn.Do(t.Context(), client.Request{Header: wire.Header{Code: wire.DeleteRoute}, Fields: client.Fields{"topic": "t1"}})
	must(t, err)
	r.Refresh()
	s.comesToRoute("t1", "map[0:x:1] 6")
}
