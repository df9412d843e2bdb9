//go:build system && !race

// Apache's Go client has data races of its own, which the detector would report.

package failover

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/uringmq/uringmq/test/harness"
)

var (
	failovers = flag.Int("failovers", len(depositions), "how many leaders TestSystemFailovers deposes")
	seed      = flag.Uint64("seed", 1, "the seed of the faults")
)

var must = harness.Must

// executable is the uringmq under test.
var executable string

func TestMain(m *testing.M) { harness.RunWithExecutable(m, &executable) }

func TestSystemFailovers(t *testing.T) {
	t.Parallel()
	s := startSet(t)
	l, n := s.startLoad(), s.newNemesis(*seed)
	deposition, disturbance := n.shuffled(depositions), n.shuffled(disturbances)
	outages := map[string][]time.Duration{}
	for i := 0; i < *failovers && !t.Failed(); i++ {
		if i%4 == 1 {
			n.disturb(disturbance())
		}
		// Leaders change faster than Apache's clients refresh their routes, so each gets new ones.
		leader, _ := s.awaitWhole()
		s.awaitRoute(leader)
		stopProducer, stopConsumer := s.startGoProducer("go"), s.startGoConsumer()
		s.awaitAck("Apache's producer sends", time.Now(), func(a ack) bool { return a.producer == "go" })
		n.linger(300*time.Millisecond, time.Second)
		f := deposition()
		_, outage := n.depose(f)
		outages[f.name] = append(outages[f.name], outage)
		stopProducer()
		stopConsumer()
	}
	for _, f := range depositions {
		if times := outages[f.name]; len(times) > 0 {
			median, worst := medianAndWorst(times)
			t.Logf("without a leader after %s (%d times): median %v, worst %v", f.name, len(times), median, worst)
		}
	}
	l.finish()
	stopConsumer := s.startGoConsumer()
	s.awaitReader(goGroup)
	stopConsumer()
	s.checkStores()
}

func TestSystemApachesGoClientFindsTheNewLeader(t *testing.T) {
	t.Parallel()
	s := startSet(t)
	l, stopProducer, stopConsumer := s.startLoad(), s.startGoProducer("go"), s.startGoConsumer()
	s.awaitAck("Apache's producer sends", time.Time{}, func(a ack) bool { return a.producer == "go" })
	s.newNemesis(*seed).apply(kill, func(before baseline, began time.Time) {
		t.Logf("without a leader: %v for the broker", before.outage(quick, began))
		l.finish()
		t.Logf("and %v for a producer that had just refreshed its route", before.outage("go", began))
		stopProducer()
		s.awaitReader(goGroup)
		t.Logf("the consumer had caught up after %v", time.Since(began))
	})
	stopConsumer()
	s.checkStores()
}

func TestSystemLosingEtcdStopsOnlyElections(t *testing.T) {
	// This is twice as long as a follower waits for a silent leader.
	const absence = 4 * time.Second
	s := startSet(t)
	l := s.startLoad()
	leader, term := s.awaitWhole()

	s.etcd.Kill()
	for lost := time.Now(); time.Since(lost) < absence; {
		s.awaitTraffic()
	}
	s.awaitTraffic()
	s.etcd.Start()
	s.awaitTraffic()
	if now, nowTerm := s.awaitWhole(); now != leader || nowTerm != term {
		t.Fatalf("%v led term %d, and after etcd's absence %v leads term %d", leader, term, now, nowTerm)
	}

	s.etcd.Kill()
	leader.kill()
	time.Sleep(absence)
	if a, found := s.firstAck(time.Time{}, func(a ack) bool { return a.port != leader.port }); found {
		t.Fatalf("without etcd, port %d took over and acknowledged %s", a.port, a.body)
	}
	s.etcd.Start()
	s.awaitTraffic()
	s.recoverAll()
	l.finish()
	s.checkStores()
}

func TestSystemADeposedLeaderRejoinsByItself(t *testing.T) {
	s := startSet(t)
	l, n := s.startLoad(), s.newNemesis(*seed)
	// The pinned producers leave it a tail that nobody else has.
	before, _ := n.depose(isolate)

	// It counts as a copy again: the new leader goes on with it alone.
	after := n.baseline()
	for _, follower := range s.others(after.leader) {
		if follower != before.leader {
			follower.kill()
			after.awaitDrop(follower)
		}
	}
	// And it can lead, as the only node in sync.
	after.leader.kill()
	s.awaitStatus("the deposed leader is elected", func(st status) bool { return st.Leader == before.leader.name })
	s.recoverAll()
	s.awaitTraffic()
	l.finish()
	s.checkStores()
}

// BenchmarkStockProducers measures how long Apache's producers go without a leader. That depends on
// when each next refreshes its route, so there are ten of each language, spread over that period.
// One fault takes about 35 s, and lasts until all of them have found the new leader.
func BenchmarkStockProducers(b *testing.B) {
	const each = 10
	for _, f := range depositions {
		b.Run(f.name, func(b *testing.B) {
			producers := map[string][]string{"broker": {quick}}
			for i := range each {
				producers["go"] = append(producers["go"], fmt.Sprint("go-", i))
				producers["java"] = append(producers["java"], fmt.Sprint("java-", i))
			}
			s := startSet(b)
			l, n := s.startLoad(), s.newNemesis(*seed)
			stops := []func(){s.startJavaProducers(stockRefresh/each, producers["java"])}
			for _, name := range producers["go"] {
				stops = append(stops, s.startGoProducer(name))
				time.Sleep(stockRefresh / each)
			}
			for _, name := range producers["java"] {
				s.awaitAck(name+" sends", time.Time{}, func(a ack) bool { return a.producer == name })
			}
			outages := map[string][]time.Duration{}
			for b.Loop() {
				n.apply(f, func(before baseline, began time.Time) {
					for kind, names := range producers {
						for _, name := range names {
							outages[kind] = append(outages[kind], before.outage(name, began))
						}
					}
				})
			}
			for kind, times := range outages {
				median, worst := medianAndWorst(times)
				b.ReportMetric(median.Seconds(), kind+"-median-s")
				b.ReportMetric(worst.Seconds(), kind+"-worst-s")
			}
			for _, stop := range stops {
				stop()
			}
			l.finish()
			s.checkStores()
		})
	}
}
