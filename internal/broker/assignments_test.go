package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
)

var groupInTopic = broker.GroupTopic{Group: "g", Topic: "t"}

func (f *fixture) assign(r broker.AssignRequest, route map[string]int) (broker.Assignment, error) {
	r.GroupTopic = groupInTopic
	return f.broker.Groups.Assign(auth.Root, &r, func() (map[string]int, error) { return route, nil })
}

func TestQueuesAreAssignedAsByApachesBroker(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		two, six := map[string]int{"a": 2}, map[string]int{"b": 2, "a": 4}
		if got, err := f.assign(broker.AssignRequest{ClientID: "m0", Strategy: "AVG"}, six); err != nil || got.Queues != nil {
			t.Errorf("a group with no members gets %v, %v", got, err)
		}
		for i := range 4 {
			f.connect().join(fmt.Sprint("m", i), consuming("CLUSTERING", "*"))
		}
		for _, c := range []struct {
			mode     broker.RequestMode
			strategy string
			route    map[string]int
			// want has the queues of the four members, and of a client that is none.
			want string
		}{
			{broker.RequestMode{}, "AVG", six, "a0a1 a2a3 b0 b1 "},
			{broker.RequestMode{}, "AVG", two, "a0 a1   "},
			{broker.RequestMode{}, "AVG_BY_CIRCLE", six, "a0b0 a1b1 a2 a3 "},
			{broker.RequestMode{Pop: true}, "OWN", six, "a-1b-1 a-1b-1 a-1b-1 a-1b-1 a-1b-1"},
			{broker.RequestMode{Pop: true, Shared: 3}, "AVG", two, "a-1 a-1 a-1 a-1 a-1"},
			{broker.RequestMode{Pop: true, Shared: 1}, "AVG", six, "a0a1a2a3 a2a3b0 b0b1 a0a1b1 "},
			{broker.RequestMode{Pop: true, Shared: 1}, "AVG", two, "a0 a1 a0 a1 "},
			{broker.RequestMode{}, "AVG", six, "a0a1 a2a3 b0 b1 "},
		} {
			must(t, f.broker.Groups.SetRequestMode(t.Context(), auth.Root, groupInTopic, c.mode))
			shares := make([]string, 5)
			for i := range shares {
				got, err := f.assign(broker.AssignRequest{ClientID: fmt.Sprint("m", i), Strategy: c.strategy}, c.route)
				if err != nil || got.Pop != c.mode.Pop || got.Queues == nil {
					t.Fatalf("%+v: got %v, %v", c, got, err)
				}
				for _, q := range got.Queues {
					shares[i] += fmt.Sprint(q.Broker, q.ID)
				}
			}
			if got := strings.Join(shares, " "); got != c.want {
				t.Errorf("%+v: got %q", c, got)
			}
		}
		f.rejects(errorOf(f.assign(broker.AssignRequest{ClientID: "m0", Strategy: "OWN"}, six)), errs.Invalid, "leave clientRebalance on")
		if got, _ := f.assign(broker.AssignRequest{Broadcast: true}, six); len(got.Queues) != 6 {
			t.Errorf("a member of a broadcast group gets %v", got)
		}
	})
}

func TestARequestModeLastsAsLongAsItsTopic(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		pops := func() bool {
			got, err := f.assign(broker.AssignRequest{Strategy: "AVG"}, map[string]int{"a": 1})
			must(t, err)
			return got.Pop
		}
		must(t, f.broker.Groups.SetRequestMode(t.Context(), auth.Root, groupInTopic, broker.RequestMode{Pop: true}))
		f.crash()
		before := pops()
		f.deleteTopic("t")
		f.putTopic("t", 1)
		if after := pops(); !before || after {
			t.Errorf("the group pops after a crash: %v, and in a new topic: %v", before, after)
		}
		f.putTopic("%RETRY%g", 1)
		err := f.broker.Groups.SetRequestMode(t.Context(), auth.Root, broker.GroupTopic{Group: "g", Topic: "%RETRY%g"}, broker.RequestMode{Pop: true})
		f.rejects(err, errs.Forbidden, "always pulled")
	})
}
