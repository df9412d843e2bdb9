package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// describe lists a broker's topics, groups, offsets and redirects.
func describe(b *broker.Broker) (lines []string) {
	report := b.Report()
	for _, t := range report.Topics {
		lines = append(lines, fmt.Sprint(t.Name(), t.ID(), t.Config))
		for _, group := range b.Offsets().Groups(t.Topic) {
			for _, q := range t.Queues() {
				offset, known := b.Offsets().Get(group, q)
				lines = append(lines, fmt.Sprintln(t.Name(), q.ID(), group, offset, known, b.Offsets().IsRedirected(group, q)))
			}
		}
	}
	return slices.Sorted(slices.Values(append(lines, report.Groups...)))
}

// The slave's tables follow the master's own store, which spares the test the replication.
func TestASlaveFollowsEveryChange(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		config, random := f.config, rand.New(rand.NewPCG(1, 1))
		config.SlaveOffsets = offsets.OpenSlave(f.store, config.Logger)
		slave, err := broker.New(t.Context(), f.store, config)
		must(t, err)
		for step := range 1500 {
			q, group := queueOf(fmt.Sprint("topic", random.IntN(3))), fmt.Sprint("group", random.IntN(3))
			switch random.IntN(8) {
			case 0:
				f.putTopic(q.Topic, 1+random.IntN(4))
			case 1:
				f.deleteTopic(q.Topic)
			case 2:
				f.deleteGroup(group, step%2 == 0)
			case 3:
				_, err := f.tryReset(broker.ResetRequest{Group: group, Topic: q.Topic, QueueID: -1})
				if err != nil && errs.KindOf(err) != errs.TopicNotFound && errs.KindOf(err) != errs.GroupNotFound {
					t.Fatal(err)
				}
			default:
				f.send(q, "m", "")
				if step%4 == 0 { // A fetch from where a redirect points ends it.
					must(t, f.fetch(pull(group, q, 0)).err)
				}
				must(t, f.tryCommit(in(group, q), random.Int64N(2)))
			}
			if step%500 == 250 { // These are more changes than the store keeps.
				many := make([]store.Change, 70_000)
				for i := range many {
					many[i] = store.Change{Key: fmt.Sprint("other/", i), Value: fmt.Sprint(step)}
				}
				must(t, errorOf(f.store.Catalog().ChangeState(t.Context(), nil, many...)))
			}
			if random.IntN(5) > 0 {
				continue
			}
			must(t, f.broker.Housekeep(time.Now()))
			must(t, f.store.Sync(t.Context()))
			must(t, slave.Housekeep(time.Now()))
			if want, got := describe(f.broker), describe(slave); !slices.Equal(got, want) || slave.Report().Stored.Used() != f.broker.Report().Stored.Used() {
				t.Fatalf("after step %d the slave has %d bytes of\n%q\nand the master %d of\n%q", step, slave.Report().Stored.Used(), got, f.broker.Report().Stored.Used(), want)
			}
		}
	}, func(f *fixture) { f.options.SegmentSize = 4 << 20 })
}

func TestAllThatIsRemovedGivesItsMemoryBack(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.deleteTopic("t")
		report := f.broker.Report()
		stored, live := report.Stored.Used(), report.Live.Used()
		f.sendEach("m")
		f.join("c", clustering).join("another id", clustering).produce("another id", "p")
		f.fetches(pull("g", queue, 0), "found, next 1 of 1 m")
		f.commit("g", 1)
		f.locks("g", "c", true)
		f.send(queue, "half", inGroupP)
		f.putTopic("t", 9)
		must(t, f.broker.Housekeep(time.Now()))
		if report.Stored.Used() <= stored || report.Live.Used() <= live {
			t.Fatal("nothing was counted")
		}
		f.unlock("g", "c")
		f.session.Leave("p", "g")
		f.deleteTopic("t")
		f.deleteTopic(retryQueue.Topic)
		f.deleteGroup("g", true)
		must(t, f.broker.Housekeep(time.Now()))
		if report.Stored.Used() != stored || report.Live.Used() != live {
			t.Errorf("%d stored bytes and %d live ones are left", report.Stored.Used()-stored, report.Live.Used()-live)
		}
	})
}
