package broker_test

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/drain"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// recordedRoutes are what a name server would have.
type recordedRoutes struct {
	mu      sync.Mutex
	configs map[string]topics.Config
	// wasWritable says that topic t has been so since this was last cleared.
	wasWritable bool
}

func withRoutes(f *fixture) { f.config.Routes = new(recordedRoutes) }

func (r *recordedRoutes) change(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
	r.wasWritable = r.wasWritable || r.configs["t"].Perm&topics.PermWrite != 0
}

func (r *recordedRoutes) SetTopics(configs map[string]topics.Config) {
	r.change(func() { r.configs = maps.Clone(configs) })
}

func (r *recordedRoutes) PutTopic(name string, config topics.Config) {
	r.change(func() { r.configs[name] = config })
}

func (r *recordedRoutes) DropTopic(name string) { r.change(func() { delete(r.configs, name) }) }

func (f *fixture) routes(topic string, want int) {
	f.t.Helper()
	r := f.config.Routes.(*recordedRoutes)
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := r.configs[topic].Perm; got != want {
		f.t.Errorf("the route of %s has the permission %d, want %d", topic, got, want)
	}
}

// drainAtOnce returns when no send can arrive any more.
func (f *fixture) drainAtOnce() {
	f.t.Helper()
	must(f.t, f.broker.Drain.Start(f.t.Context(), auth.Root, new(time.Duration(0))))
	time.Sleep(5 * time.Second)
}

// leaves checks a drain's report, whose items it spells as kind:topic:group=messages.
func (f *fixture) leaves(want string, assumeRead ...string) {
	f.t.Helper()
	report, err := f.broker.Drain.Report(f.t.Context(), auth.Root, assumeRead)
	must(f.t, err)
	var items []string
	for _, item := range report.Left {
		items = append(items, fmt.Sprintf("%s:%s:%s=%d", item.Kind, item.Topic, item.Group, item.Messages))
	}
	if got := strings.Join(items, " "); got != want || report.Safe != (want == "") {
		f.t.Errorf("left is %q (safe: %v), want %q", got, report.Safe, want)
	}
}

func (f *fixture) refusesSends(words string) {
	f.t.Helper()
	f.rejects(errorOf(f.trySend(message(queue, "b", ""))), errs.Forbidden, words)
}

func TestANewPermissionHoldsForRequestsAndRoutes(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.send(queue, "a", "")
		f.broker.SetPermission(topics.PermRead)
		f.refusesSends("--permission")
		f.putTopic("later", 1)
		f.routes("t", 4)
		f.routes("later", 4)
		f.holds(queue, "a")

		f.broker.SetPermission(topics.PermWrite)
		f.send(queue, "b", "")
		f.rejects(f.fetch(pull("g", queue, 0)).err, errs.Forbidden, "")
		f.routes("t", 2)

		f.broker.SetPermission(topics.PermRead | topics.PermWrite)
		f.routes("later", 6)
		f.routes(topics.Template, 7)
	}, withRoutes)
}

func TestADrainLeavesTheRoutesBeforeItRefusesSends(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.leaves("sends::=0")
		f.rejects(f.broker.Drain.Start(t.Context(), auth.Root, new(-time.Second)), errs.Invalid, "grace")
		must(t, f.broker.Drain.Start(t.Context(), auth.Root, nil))
		f.routes("t", 4)
		routes := f.config.Routes.(*recordedRoutes)
		routes.change(func() { routes.wasWritable = false })

		f.crash()
		time.Sleep(drain.DefaultGrace - 5*time.Second)
		must(t, f.broker.Drain.Start(t.Context(), auth.Root, nil)) // It does not begin anew.
		f.send(queue, "late", "")
		f.commit("g", 1)
		f.leaves("sends::=0")
		time.Sleep(10 * time.Second)
		f.refusesSends("being drained")
		f.leaves("")

		f.crash()
		f.refusesSends("being drained")
		f.broker.SetPermission(topics.PermRead | topics.PermWrite)
		f.refusesSends("being drained")
		routes.change(func() {
			if routes.wasWritable {
				t.Error("the broker was in the write routes during its drain")
			}
		})

		must(t, f.broker.Drain.Undo(t.Context(), auth.Root))
		f.routes("t", 6)
		f.crash()
		f.routes("t", 6)
		f.send(queue, "again", "")
	}, withRoutes, func(f *fixture) { f.options.Flush = flush.Async })
}

func TestADrainCountsAllThatIsLeft(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g"}`)
		failed, half := f.send(queue, "failed", ""), f.send(queue, "half", inGroupP)
		f.send(queueAt(1), "never committed", "")
		f.send(queue, "delayed", "DELAY=5")
		recalled := f.schedule("recalled", "TIMER_DELAY_SEC=86400 UNIQ_KEY=r")
		f.commit("g", 0)
		f.drainAtOnce()
		must(t, f.tryRecall(recalled))
		f.leaves("lag:t:g=2 timers:t:=1 undecided:t:=1")

		must(t, f.tryRetry("g", failed.logOffset, 5, -1))
		must(t, f.tryRetry("g", failed.logOffset, -1, -1))
		f.end(verdict(half, record.FlagCommitted))
		f.leaves("dead-letters:%DLQ%g:g=1 lag:t:g=3 timers:%RETRY%g:g=1 timers:t:=1")

		time.Sleep(2 * time.Minute)
		f.commit("g", 3)
		must(t, f.tryCommit(in("g", queueAt(1)), 1))
		must(t, f.tryCommit(in(record.RedriveGroup, deadLetters), 1))
		f.leaves("lag:%RETRY%g:g=1")
		must(t, f.tryCommit(in("g", retryQueue), 1))
		f.leaves("")
	})
}

func TestADrainWaitsForTransactionsThatWereGivenUp(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.produce("c", "p").send(queue, "half", inGroupP)
		f.drainAtOnce()
		f.await(givenUpQueue, 1)
		f.leaves("given-up:" + topics.Undecided + ":=1")
		must(t, f.tryCommit(in(record.RedriveGroup, givenUpQueue), 1))
		f.leaves("")
	})
}

func TestADrainWaitsForTheAcknowledgementsOfPop(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.receives(popping(8), "")
		f.sendEach("a b c")
		f.drainAtOnce()
		f.leaves("lag:t:g=3")
		got := f.receives(popping(8), "a b c")
		f.ack(got[1:]...)
		f.leaves("lag:t:g=1")
		f.ack(got[0])
		f.leaves("")
	})
}

func TestADrainAssumesNothingOfReadersThatItCannotSee(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendEach("a b")
		f.drainAtOnce()
		f.leaves("no-group:t:=2")
		f.leaves("", "t")
		f.join("c", broadcasting)
		f.leaves("broadcast:t:g=2")
		f.commit("h", 1)
		f.leaves("lag:t:h=1", "t")
	})
}

func TestASafeBrokerTakesNoRetriesOfOtherBrokersMessages(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g"}`)
		f.drainAtOnce()
		f.send(retryQueue, "a", "")
		f.leaves("lag:%RETRY%g:g=1")
		f.routes(retryQueue.Topic, 6)
		must(t, f.tryCommit(in("g", retryQueue), 1))
		f.leaves("")
		for range 2 {
			f.rejects(errorOf(f.trySend(message(retryQueue, "b", ""))), errs.Forbidden, "being drained")
			f.routes(retryQueue.Topic, 4)
			f.crash()
		}

		must(t, f.tryCommit(in("h", retryQueue), 0))
		f.leaves("lag:%RETRY%g:h=1")
		f.routes(retryQueue.Topic, 6)
		f.send(retryQueue, "c", "")
	}, withRoutes)
}
