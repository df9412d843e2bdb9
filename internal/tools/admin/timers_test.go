package admin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func TestTimersComeInOrderFromAllBrokers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const hour = 3600
	f.a.schedule("t", 0, "4", 4*hour)
	f.b.schedule("t", 1, "3", 3*hour)
	f.a.schedule("t", 1, "1", 1*hour)
	f.a.schedule("u", 0, "2", 2*hour)
	f.a.schedule("deleted", 0, "deleted", hour)
	f.a.do(request(wire.DeleteTopic, client.Fields{"topic": "deleted"}))
	sent, err := f.a.Do(t.Context(), client.Queue{Topic: "t"}.SendRequest([]byte("UNIQ_KEY\x01AB\x02TIMER_DELAY_SEC\x01600"), []byte("recalled")))
	must(t, err)
	f.a.do(request(wire.RecallMessage, client.Fields{"topic": "t", "recallHandle": string(sent.Field("recallHandle"))}))
	// With pages of one, every timer is at the edge of one.
	f.a.intercept(func(r client.Request) error {
		r.Fields["count"] = "1"
		return nil
	})

	list := func(s TimerSearch, want string) {
		t.Helper()
		var got []string
		pending, err := f.open().Timers(t.Context(), s, func(m Message) error {
			got = append(got, m.Broker+*m.Body)
			return nil
		})
		must(t, err)
		if got := fmt.Sprint(strings.Join(got, " "), " of ", pending); got != want {
			t.Errorf("%+v gave %q, want %q", s, got, want)
		}
	}
	list(TimerSearch{}, "a1 a2 b3 a4 of 4")
	list(TimerSearch{Topic: "t", Count: 2}, "a1 b3 of 3")
	list(TimerSearch{From: time.Now().Add(90 * time.Minute), To: time.Now().Add(210 * time.Minute)}, "a2 b3 of 4")

	f.b.intercept(refuse(wire.ListTimers, wire.UnknownRequest))
	list(TimerSearch{}, "a1 a2 a4 of 3")
	expect(t, f.warnings, strings.Clone, `broker "b" cannot list its timers, so they are left out`)
}
