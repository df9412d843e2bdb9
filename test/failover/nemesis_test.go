//go:build system && !race

package failover

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
)

// A baseline is a whole set at the start of a fault.
type baseline struct {
	*set
	leader, follower, other *node
	term                    int64
}

type fault struct {
	name string
	// prepare, if set, comes before the clock starts.
	prepare, strike func(baseline)
	// fences is set if clients still reach the leader, which must acknowledge none of their sends.
	fences bool
}

func (s baseline) outgoing() []link {
	return []link{{s.leader.name, s.follower.name}, {s.leader.name, s.other.name}, {s.leader.name, etcdName}}
}

func reversed(links []link) (back []link) {
	for _, l := range links {
		back = append(back, link{l.to, l.from})
	}
	return back
}

func bothWays(links []link) []link { return slices.Concat(links, reversed(links)) }

var (
	kill    = fault{name: "kill", strike: func(s baseline) { s.leader.kill() }}
	isolate = fault{name: "isolate", fences: true, strike: func(s baseline) { s.cut(bothWays(s.outgoing())...) }}
)

// depositions must each make another node the leader while they last.
var depositions = []fault{
	kill,
	isolate,
	{name: "sigstop", strike: func(s baseline) { s.leader.pause() }},
	{name: "sigterm", strike: func(s baseline) { s.leader.terminate() }},
	{name: "mute", fences: true, strike: func(s baseline) { s.cut(s.outgoing()...) }},
	{
		// The followers' logs end at different places, and either may win.
		name: "kill-with-uneven-followers",
		prepare: func(s baseline) {
			s.cut(link{s.leader.name, s.follower.name})
			time.Sleep(200 * time.Millisecond)
		},
		strike: kill.strike,
	},
	{
		// The follower lacks acknowledged messages, so it must not win, but the winner needs it.
		name: "kill-with-stale-follower",
		prepare: func(s baseline) {
			s.follower.kill()
			s.awaitDrop(s.follower)
		},
		strike: func(s baseline) {
			s.leader.kill()
			s.follower.revive()
		},
	},
}

// disturbances may or may not change the leader or stop the traffic. They must lose nothing.
var disturbances = []fault{
	{name: "deafen the leader", fences: true, strike: func(s baseline) { s.cut(reversed(s.outgoing())...) }},
	{name: "leave the leader only etcd", fences: true, strike: func(s baseline) { s.cut(bothWays(s.outgoing()[:2])...) }},
	{name: "cut the link to a follower", strike: func(s baseline) { s.cut(s.outgoing()[0]) }},
	{name: "cut the link from a follower", strike: func(s baseline) { s.cut(reversed(s.outgoing())[0]) }},
	{name: "sigstop a follower", strike: func(s baseline) { s.follower.pause() }},
	{name: "kill all", strike: func(s baseline) {
		for _, n := range s.nodes {
			n.kill()
		}
	}},
}

// awaitDrop returns once the leader acknowledges sends without a follower.
func (s baseline) awaitDrop(follower *node) {
	s.awaitStatus(fmt.Sprint(follower, " is out of sync"), func(st status) bool { return !st.inSync(follower) })
	s.awaitTraffic()
}

func (s *set) awaitTraffic() ack {
	now := time.Now()
	return s.awaitAck("a send is acknowledged", now, func(a ack) bool { return a.producer == quick && a.began.After(now) })
}

// A nemesis applies faults to a set under load.
type nemesis struct {
	*set
	random *rand.Rand
}

func (s *set) newNemesis(seed uint64) nemesis { return nemesis{s, rand.New(rand.NewPCG(seed, 0))} }

// shuffled returns what deals the faults in random order, each once before any comes again.
func (n nemesis) shuffled(faults []fault) func() fault {
	var left []int
	return func() fault {
		if len(left) == 0 {
			left = n.random.Perm(len(faults))
		}
		next := faults[left[0]]
		left = left[1:]
		return next
	}
}

func (n nemesis) linger(from, to time.Duration) {
	time.Sleep(from + time.Duration(n.random.Int64N(int64(to-from))))
}

func (n nemesis) baseline() baseline {
	n.awaitTraffic()
	leader, term := n.awaitWhole()
	followers, pick := n.others(leader), n.random.IntN(2)
	return baseline{n.set, leader, followers[pick], followers[1-pick], term}
}

// apply holds a fault while during runs, and returns when the set is whole again.
func (n nemesis) apply(f fault, during func(s baseline, began time.Time)) baseline {
	s := n.baseline()
	if f.prepare != nil {
		f.prepare(s)
	}
	began := time.Now()
	n.tb.Logf("%s %s: term %d, leader %v, follower %v", began.Format(time.StampMilli), f.name, s.term, s.leader, s.follower)
	f.strike(s)
	struck := time.Now()
	if f.fences {
		conn, err := client.Dial(n.tb.Context(), loopback(s.leader.port))
		must(n.tb, err)
		_, err = conn.RuntimeInfo(n.tb.Context())
		conn.Close()
		must(n.tb, err)
	}
	during(s, began)
	if a, found := n.firstAck(struck, func(a ack) bool { return a.port == s.leader.port && a.began.After(struck) }); found && f.fences {
		n.tb.Fatalf("%v was cut off, and acknowledged %s at %v", s.leader, a.body, a.place)
	}
	n.recoverAll()
	n.awaitWhole()
	return s
}

// outage waits until another node acknowledges a producer's send, and returns how long that took.
func (s baseline) outage(producer string, began time.Time) time.Duration {
	first := s.awaitAck("a new leader responses "+producer, began, func(a ack) bool { return a.producer == producer && a.port != s.leader.port })
	return first.ended.Sub(began)
}

// depose returns the baseline before the fault, and the time without a leader.
func (n nemesis) depose(f fault) (before baseline, outage time.Duration) {
	before = n.apply(f, func(s baseline, began time.Time) {
		outage = s.outage(quick, began)
		n.linger(0, 300*time.Millisecond)
	})
	if _, term := n.awaitWhole(); term <= before.term {
		n.tb.Fatalf("another node took sends, but the term went from %d to %d", before.term, term)
	}
	return before, outage
}

// disturb ends a fault around the time at which nodes give each other up.
func (n nemesis) disturb(f fault) {
	n.apply(f, func(baseline, time.Time) { n.linger(time.Second, 3*time.Second) })
}

func medianAndWorst(times []time.Duration) (median, worst time.Duration) {
	times = slices.Sorted(slices.Values(times))
	median = (times[(len(times)-1)/2] + times[len(times)/2]) / 2
	return median.Round(time.Millisecond), times[len(times)-1].Round(time.Millisecond)
}
