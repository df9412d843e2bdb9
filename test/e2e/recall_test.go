package e2e

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func TestATimerIsRecalled(t *testing.T) {
	f := newFixture(t, store.Options{})
	due := time.Now().Add(time.Hour).UnixMilli()
	at := fmt.Sprint(" TIMER_DELIVER_MS=", due)
	for _, encoding := range []wire.Encoding{wire.JSON, wire.Binary} {
		key := fmt.Sprint("K", encoding)
		send := queue.SendRequest(properties("UNIQ_KEY="+key+at), []byte("m"))
		send.Encoding = encoding
		handle := string(f.do(send).Field("recallHandle"))
		if want := base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 t broker-a %d %s", due, key)); handle != want {
			t.Errorf("the handle is %s, want %s", handle, want)
		}
		for range 2 {
			if response := f.do(request(wire.RecallMessage, "", "topic", "t", "recallHandle", handle)); string(response.Field("msgId")) != key {
				t.Errorf("recalled %q, want %s", response.Field("msgId"), key)
			}
		}
	}
	f.sendWith(queue, "m", "UNIQ_KEY=cancelled"+at)
	f.sendWith(queue, "m", "UNIQ_KEY=kept"+at)
	f.sendWith(queue, "-", "TIMER_DEL_UNIQKEY=t+cancelled"+at)
	f.restart()
	f.shows(`rocketmq_timing_messages{.*topic="t".*} 1`)

	soon := f.do(queue.SendRequest(properties("TIMER_DELAY_MS=1"), []byte("soon")))
	f.await(queue, 1)
	f.rejects(request(wire.RecallMessage, "", "topic", "t", "recallHandle", string(soon.Field("recallHandle"))), wire.IllegalOperation, "too late")
	f.rejects(request(wire.RecallMessage, "", "topic", "t", "recallHandle", "x"), wire.IllegalOperation, "not one that a send has returned")
	f.holds(queue, "soon")
}

func TestARecallHoldsOnASlaveThatTakesOver(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	master.become(node.SyncMaster, nil)
	slave := newSlave(master, store.Options{Clock: clocktest.New()})
	master.awaitSlave()
	schedule := func(body string) client.Request {
		handle := master.do(queue.SendRequest(properties("TIMER_DELAY_SEC=3600"), []byte(body))).Field("recallHandle")
		return request(wire.RecallMessage, "", "topic", "t", "recallHandle", string(handle))
	}
	early, late := schedule("early"), schedule("late")
	schedule("kept")
	master.do(early)
	master.Close()
	must(t, master.stop())

	slave.redial()
	slave.rejects(late, wire.Unavailable, "is a slave")
	slave.become(node.AsyncMaster, nil)
	slave.do(late)
	slave.config.Store.Clock.(*clocktest.Host).Pass(2 * time.Hour)
	slave.restart()
	slave.await(queue, 1)
	slave.holds(queue, "kept")
}
