package admin

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/drain"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func TestADrainWaitsForAGroupThatOnlyAnotherBrokerKnows(t *testing.T) {
	t.Parallel()
	f := newBusyFixture(t)
	// A real drain takes seconds to get this far.
	f.b.address.Store(new(serve(t, func(r client.Request) (*wire.Command, error) {
		if r.Code != wire.DrainBroker {
			return f.b.RoundTrip(t.Context(), r)
		}
		body, err := json.Marshal(drain.Report{Phase: drain.Refusing, Safe: true})
		return &wire.Command{Body: body}, err
	})))
	leaves := func(want ...string) {
		t.Helper()
		report, err := f.open().DrainStatus(t.Context(), &Drain{Broker: "b"})
		must(t, err)
		expect(t, report.Left, func(l Leftover) string { return fmt.Sprint(l.Kind, " ", l.Topic, " ", l.Group, " ", l.Messages) }, want...)
		if report.Safe != (len(want) == 0) {
			t.Errorf("safe is %v", report.Safe)
		}
	}
	commit := with(client.Queue{Topic: "t"}.Request(wire.UpdateConsumerOffset), client.Fields{"consumerGroup": "audit", "commitOffset": "0"})

	leaves()
	f.a.do(commit)
	leaves("lag t audit 2")
	f.b.do(commit) // From now on the broker counts it.
	leaves()
}
