//go:build system && !race

package grpcclients

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

const (
	// maxGap leaves a loaded host a margin over the 5 s in which clients resume. One that waited for its next route would take up to 30 s.
	maxGap = 15 * time.Second
	// defaultTimeout is the clients' own. A longer one could lengthen the gaps.
	defaultTimeout = 3 * time.Second
	// setName has the addresses of all nodes, for the Node client, which cannot dial a list.
	setName = "brokers.test"
)

var setHosts = []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"}

// A replicaSet is three nodes with their etcd.
type replicaSet struct {
	deployment
	port  int
	etcd  *harness.Etcd
	nodes map[string]*child.Process // by replica address
}

func startReplicaSet(t *testing.T) *replicaSet {
	s := &replicaSet{port: harness.ReservePorts(t, 1), etcd: harness.StartEtcd(t), nodes: map[string]*child.Process{}}
	var endpoints []string
	for _, host := range setHosts {
		replica, endpoint := harness.ReserveAddress(t), fmt.Sprint(host, ":", s.port)
		s.nodes[replica] = startProcess(t, "--etcd", s.etcd.URL(), "--replica-listen", replica, "--grpc-listen", endpoint)
		endpoints = append(endpoints, endpoint)
	}
	leader := s.awaitLeader(t)
	namesrv, _, _ := strings.Cut(leader.Namesrv, ";")
	s.deployment = deployment{endpoints: strings.Join(endpoints, ";"), namesrv: namesrv, masters: []string{leader.Broker}}
	return s
}

// awaitLeader returns the leader once all nodes are in sync.
func (s *replicaSet) awaitLeader(t *testing.T) *child.Process {
	type member struct {
		InSync bool `json:"in_sync"`
	}
	var status struct {
		Leader string
		Nodes  []member
	}
	harness.Eventually(t, "all nodes are in sync", func() bool {
		time.Sleep(100 * time.Millisecond) // leaves the processors to the nodes
		output, err := exec.Command(executable, "cluster", "--json", "--etcd", s.etcd.URL()).Output()
		return err == nil && json.Unmarshal(output, &status) == nil && s.nodes[status.Leader] != nil &&
			len(status.Nodes) == len(s.nodes) && !slices.Contains(status.Nodes, member{InSync: false})
	})
	return s.nodes[status.Leader]
}

// failover kills the leader while every client sends and consumes.
func failover(t *testing.T, drivers []*driver) {
	s := startReplicaSet(t)
	var loads []*load
	for _, d := range drivers {
		a := newApp(t, d, &s.deployment, "failover")
		if d.language == node {
			a.Endpoints = fmt.Sprint(setName, ":", s.port)
		}
		loads = append(loads, startLoad(a))
	}
	started := time.Now()
	for _, l := range loads {
		l.awaitTraffic(started)
	}
	s.awaitLeader(t).Kill()
	killed := time.Now()
	for _, l := range loads {
		gaps := l.awaitTraffic(killed)
		t.Logf("%s resumed after %v (producer), %v (simple consumer) and %v (push consumer)", l.driver.language, gaps[0], gaps[1], gaps[2])
		if slices.Max(gaps) > maxGap {
			t.Errorf("%s took more than %v", l.driver.language, maxGap)
		}
	}
	for _, l := range loads {
		l.stopSending()
	}
	for _, l := range loads {
		for _, in := range []*inbox{&l.simple, l.pushed} {
			l.await(l.Topic+" has delivered every acknowledged message", func() bool {
				delivered := sorted(bodies(in.all()))
				return !slices.ContainsFunc(bodies(l.sent.all()), func(body string) bool {
					_, found := slices.BinarySearch(delivered, body)
					return !found
				})
			})
		}
	}
}

// A load is a producer and two groups, which go on after errors, as an application would.
type load struct {
	*app
	sent, simple inbox // sent has the acknowledged messages
	pushed       *inbox
	stopSending  func()
}

func startLoad(a *app) *load {
	a.Timeout = seconds(defaultTimeout)
	a.create(normal, 4)
	l := &load{app: a, pushed: &inbox{}}
	p, c := a.startPatiently("producer", undecided), simpleConsumer{a.startPatiently("simple", nil)}
	a.Group += "-push"
	a.createGroup(false)
	a.startPatiently("push", l.pushed.recording(succeed))

	// A body is the time at which its send began.
	l.stopSending = a.repeat(func() {
		m := a.message(time.Now().UTC().Format(time.RFC3339Nano))
		if _, err := p.try(request{Verb: "send", Message: m}); err == nil {
			m.arrived = time.Now()
			l.sent.add(m)
		}
	})
	a.repeat(func() {
		messages, _ := c.receive(32, shortInvisible) // fails while there is no leader
		// One by one, the acknowledgements would fall behind on a loaded host, and the backlog would count as a gap.
		var acks sync.WaitGroup
		for _, m := range messages {
			l.simple.add(m)
			acks.Go(func() { _, _ = c.try(request{Verb: "ack", Message: message{Ref: m.Ref}}) }) // if it fails, the message comes again
		}
		acks.Wait()
	})
	return l
}

// startPatiently tries again if the start times out.
func (a *app) startPatiently(verb string, back callback) object {
	o, err := a.start(verb, shortWait, back)
	for ; err != nil && a.pause(); o, err = a.start(verb, shortWait, back) {
		a.Logf("%s: %v", a.Topic, err)
	}
	must(a, err)
	return o
}

// repeat runs a step again and again until it is stopped, or the test ends.
func (a *app) repeat(step func()) (stop func()) {
	ctx, cancel := context.WithCancel(a.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil && a.pause() {
			step()
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	a.Cleanup(stop)
	return stop
}

// awaitTraffic returns how long the producer and each consumer took to pass a message whose send began after a moment.
func (l *load) awaitTraffic(since time.Time) (gaps []time.Duration) {
	for i, in := range []*inbox{&l.sent, &l.simple, l.pushed} {
		l.await(fmt.Sprint(l.driver.language, "'s ", []string{"producer", "simple consumer", "push consumer"}[i], " is at work"), func() bool {
			for _, m := range in.all() {
				began, err := time.Parse(time.RFC3339Nano, string(m.Body))
				must(l, err)
				if began.After(since) {
					gaps = append(gaps, m.arrived.Sub(since).Round(10*time.Millisecond))
					return true
				}
			}
			return false
		})
	}
	return gaps
}
