package remoting_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// describe lists a broker's topics, groups and offsets.
func describe(b *broker.Broker) (lines []string) {
	report := b.Report()
	for _, t := range report.Topics {
		lines = append(lines, fmt.Sprint(t.Name(), t.ID(), t.Config))
		groups, _ := b.Topics.Groups(auth.Root, t.Name())
		for _, group := range groups {
			for _, q := range t.Queues() {
				offset, err := b.Groups.Committed(auth.Root, &broker.GroupQueue{Group: group, Topic: []byte(t.Name()), QueueID: int64(q.ID())})
				if err == nil {
					lines = append(lines, fmt.Sprint(t.Name(), q.ID(), group, offset))
				}
			}
		}
	}
	return slices.Sorted(slices.Values(append(lines, report.Groups...)))
}

func TestASlaveFollowsEveryChange(t *testing.T) {
	r, random := newRig(t, 1), rand.New(rand.NewPCG(1, 1))
	for step := range 1500 {
		topic, group := fmt.Sprint("topic", random.IntN(3)), fmt.Sprint("group", random.IntN(3))
		switch random.IntN(8) {
		case 0:
			must(t, r.conn.CreateTopic(t.Context(), topic, 1+random.IntN(4)))
		case 1:
			r.do(request(wire.DeleteTopic, "", "topic", topic))
		case 2:
			r.do(request(wire.DeleteGroup, "", "groupName", group, "cleanOffset", fmt.Sprint(step%2 == 0)))
		case 3:
			r.do(request(wire.ResetOffset, "", "group", group, "topic", topic, "timestamp", "0"), wire.NoTopic, wire.NoGroup)
		default:
			r.send(topic, "")
			r.do(committing(group, topic, random.IntN(2)))
		}
		if step%500 == 250 { // more changes than the store keeps
			many := make([]store.Change, 70_000)
			for i := range many {
				many[i] = store.Change{Key: fmt.Sprint("other/", i), Value: fmt.Sprint(step)}
			}
			_, err := r.store.ChangeState(t.Context(), nil, many...)
			must(t, err)
		}
		if random.IntN(5) > 0 {
			continue
		}
		must(t, r.master.Housekeep(time.Now()))
		must(t, r.store.Sync(t.Context()))
		must(t, r.slave.Housekeep(time.Now()))
		master, slave := r.master.Report(), r.slave.Report()
		if want, got := describe(r.master), describe(r.slave); !slices.Equal(got, want) || slave.Stored.Used() != master.Stored.Used() {
			t.Fatalf("after step %d the slave has %d bytes of\n%q\nand the master %d of\n%q", step, slave.Stored.Used(), got, master.Stored.Used(), want)
		}
	}
}

func TestAllThatIsRemovedGivesItsMemoryBack(t *testing.T) {
	r := newRig(t, 0)
	view := r.master.Report()
	stored, live := view.Stored.Used(), view.Live.Used()
	r.send("u", "")
	r.do(heartbeat("c", "h", "u"))
	r.do(heartbeat("another id", "h", "u"))
	r.do(pulling("h", "u"))
	r.do(committing("h", "u", 1))
	r.do(locking(wire.LockQueues, "h", "u"))
	r.send("u", "TRAN_MSG=true PGROUP=p")
	must(t, r.conn.CreateTopic(t.Context(), "u", 9))
	must(t, r.master.Housekeep(time.Now()))
	if view.Stored.Used() <= stored || view.Live.Used() <= live {
		t.Fatal("nothing was counted")
	}
	r.do(locking(wire.UnlockQueues, "h", "u"))
	r.do(request(wire.UnregisterClient, "", "consumerGroup", "h", "producerGroup", "p-h"))
	r.do(request(wire.DeleteTopic, "", "topic", "u"))
	r.do(request(wire.DeleteTopic, "", "topic", "%RETRY%h"))
	r.do(request(wire.DeleteGroup, "", "groupName", "h", "cleanOffset", "true"))
	must(t, r.master.Housekeep(time.Now()))
	if view.Stored.Used() != stored || view.Live.Used() != live {
		t.Errorf("%d stored bytes and %d live ones are left", view.Stored.Used()-stored, view.Live.Used()-live)
	}
}
