package e2e

import (
	"encoding/json"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func TestABrokerThatIsNotWritableTakesOnlyWhatDrainsIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	failed, half := f.send("", "failed"), f.sendWith(queue, "half", "TRAN_MSG=true PGROUP=p")
	levels, err := timers.ParseLevels("1s 1h")
	must(t, err)
	f.config.Permission, f.config.DelayLevels = 4, levels
	f.restart()

	for _, send := range []client.Request{
		queue.SendRequest(nil, []byte("plain")),
		queue.SendRequest(properties("DELAY=1"), []byte("delayed")),
		queue.SendRequest(properties("TRAN_MSG=true PGROUP=p"), []byte("half")),
		batchRequest(batchEntry(0, "batched", "")),
	} {
		f.refuses(send, wire.NoPermission, `topic "t" takes no message there: see its --permission`)
	}
	f.refuses(client.Queue{Topic: "new"}.SendRequest(nil, []byte("b")), wire.NoPermission, `"new"`)
	f.refuses(request(wire.GetTopicConfig, "", "topic", "new"), wire.NoTopic, "new")

	retries := client.Queue{Topic: "%RETRY%g"}
	for _, level := range []string{"2", "1", "-1"} {
		f.do(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(failed), "delayLevel", level))
	}
	f.sendWith(retries, "by a send", "DELAY=2")
	f.await(retries, 1)
	f.holds(retries, "failed")
	f.holds(client.Queue{Topic: "%DLQ%g"}, "failed")
	f.shows(`rocketmq_timing_messages{.*topic="%RETRY%g".*} 2`)

	f.do(verdict(half, 8))
	f.await(queue, 2)
	f.do(commit("g", 2))

	f.Conn = f.dial(f.at.Namesrv)
	for topic, want := range map[string]int{"t": 4, retries.Topic: 6} {
		var route wire.Route
		must(t, json.Unmarshal(f.do(request(wire.GetRoute, "", "topic", topic, "acceptStandardJsonOnly", "true")).Body, &route))
		if got := route.Queues[0].Perm; got != want {
			t.Errorf("the route of %s has the permission %d, want %d", topic, got, want)
		}
	}
}
