//go:build system && !race

package failover

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

const (
	brokerName = "broker-f"
	topic      = "orders"
	queues     = 4
	// shownLines is how much of each node's log a failure prints.
	shownLines = 40
)

// A node is one member of the set, through all its lives.
type node struct {
	tb testing.TB
	// name is the advertised replica address, where its proxy listens.
	name string
	// port is where clients reach it, with no proxy between.
	port            int
	dir, executable string
	flags           []string
	process         *child.Process
	running, paused bool
	earlierLogs     string
}

func (n *node) String() string { return fmt.Sprintf("%s (port %d)", n.name, n.port) }

func (n *node) start() {
	process, err := child.Start(n.tb.Context(), exec.Command(n.executable, n.flags...))
	must(n.tb, err)
	n.earlierLogs = n.log()
	n.process, n.running = process, true
}

func (n *node) kill() {
	n.process.Kill()
	n.running, n.paused = false, false
}

func (n *node) terminate() {
	n.running = false
	must(n.tb, n.process.Stop())
}

func (n *node) pause() {
	n.paused = true
	must(n.tb, n.process.Signal(syscall.SIGSTOP))
}

func (n *node) revive() {
	if n.paused {
		n.paused = false
		must(n.tb, n.process.Signal(syscall.SIGCONT))
	} else if !n.running {
		n.start()
	}
}

func (n *node) log() string {
	if n.process == nil {
		return ""
	}
	return n.earlierLogs + n.process.Log()
}

func (n *node) cleanUp() {
	if n.running {
		n.kill()
	}
	must(n.tb, os.WriteFile(filepath.Join(n.tb.ArtifactDir(), fmt.Sprint("node-", n.port, ".log")), []byte(n.log()), 0o644))
	if lines := strings.Split(n.log(), "\n"); n.tb.Failed() {
		n.tb.Logf("the log of %v ends:\n%s", n, strings.Join(lines[max(len(lines)-shownLines, 0):], "\n"))
	}
}

// A set is three nodes with their etcd and name server, and the history of their clients.
type set struct {
	tb testing.TB
	*network
	history
	etcd    *harness.Etcd
	namesrv string
	// master is set instead of etcd in a set with fixed roles.
	master string
	nodes  []*node
}

// startSet returns once all nodes are in sync and the topic has a route.
func startSet(tb testing.TB) *set { return startSetOf(tb, executable) }

func startSetOf(tb testing.TB, binary string) *set {
	s := newSet(tb, binary)
	s.etcd = harness.StartEtcd(tb)
	for _, n := range s.nodes {
		replica, etcd := harness.ReserveAddress(tb), harness.ReserveAddress(tb)
		peers := s.others(n)
		s.serve(tb, proxy{name: n.name, front: n.name, back: replica, callers: []string{peers[0].name, peers[1].name}})
		s.serve(tb, proxy{name: etcdName, front: etcd, back: s.etcd.Address, callers: []string{n.name}})
		n.flags = append(s.commonFlags(n), "--etcd", "http://"+etcd, "--replica-listen", replica, "--replica-advertise", n.name)
	}
	s.open()
	return s
}

func newSet(tb testing.TB, binary string) *set {
	s := &set{tb: tb, network: newNetwork(tb)}
	namesrv, err := child.Start(tb.Context(), exec.Command(executable, "namesrv", "--listen", loopback(0)))
	must(tb, err)
	tb.Cleanup(namesrv.Kill)
	s.namesrv = namesrv.Namesrv
	for range 3 {
		brokerPort := harness.ReservePorts(tb, 3) + 2 // a broker also takes the port two below its own
		s.nodes = append(s.nodes, &node{tb: tb, name: harness.ReserveAddress(tb), port: brokerPort, dir: tb.TempDir(), executable: binary})
	}
	return s
}

func (s *set) commonFlags(n *node) []string {
	return []string{"serve", "--dir", n.dir, "--segment-size", "256KiB", "--listen", loopback(n.port), "--http-listen", loopback(0),
		"--namesrv", s.namesrv, "--broker-name", brokerName}
}

func (s *set) open() {
	tb := s.tb
	for _, n := range s.nodes {
		tb.Cleanup(n.cleanUp)
	}
	s.recoverAll()
	leader, _ := s.awaitWhole()
	conn, err := client.Dial(tb.Context(), loopback(leader.port))
	must(tb, err)
	defer conn.Close()
	must(tb, conn.CreateTopic(tb.Context(), topic, queues))
	s.awaitRoute(leader)
}

func (s *set) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(other *node) bool { return other == n })
}

// recoverAll ends every fault.
func (s *set) recoverAll() {
	s.heal()
	for _, n := range s.nodes {
		n.revive()
	}
}

func (s *set) awaitRoute(leader *node) {
	names, err := client.Dial(s.tb.Context(), s.namesrv)
	must(s.tb, err)
	defer names.Close()
	harness.Eventually(s.tb, fmt.Sprint("the route leads to ", leader), func() bool {
		shares, err := names.Route(s.tb.Context(), topic)
		return err == nil && shares[0].Address == loopback(leader.port)
	})
}

// A status is what `uringmq cluster` prints.
type status struct {
	Term, Protocol int64
	Leader, Error  string
	Nodes          []member
}

type member struct {
	Address           string
	Leader, Connected bool
	InSync            bool  `json:"in_sync"`
	LagBytes          int64 `json:"lag_bytes"`
}

func (st status) inSync(n *node) bool {
	return slices.ContainsFunc(st.Nodes, func(m member) bool { return m.Address == n.name && m.InSync })
}

func (st status) whole() bool {
	return st.Error == "" && len(st.Nodes) == 3 &&
		!slices.ContainsFunc(st.Nodes, func(m member) bool { return !m.InSync || !m.Leader && !m.Connected })
}

func (s *set) awaitStatus(what string, holds func(status) bool) (st status) {
	var output []byte
	var err error
	done := false
	defer func() {
		if !done {
			s.tb.Logf("`uringmq cluster` last printed (%v): %s", err, output)
		}
	}()
	harness.Eventually(s.tb, what, func() bool {
		st = status{}
		where := []string{"--master", s.master}
		if s.etcd != nil {
			where = []string{"--etcd", s.etcd.URL(), "--broker-name", brokerName}
		}
		output, err = exec.Command(executable, append([]string{"cluster", "--json"}, where...)...).Output()
		if done = err == nil && json.Unmarshal(output, &st) == nil && holds(st); !done {
			time.Sleep(50 * time.Millisecond) // leaves the processors to the nodes
		}
		return done
	})
	return st
}

func (s *set) awaitWhole() (leader *node, term int64) {
	st := s.awaitStatus("all three nodes are in sync", status.whole)
	return s.nodes[slices.IndexFunc(s.nodes, func(n *node) bool { return n.name == st.Leader })], st.Term
}

func (s *set) awaitAck(what string, after time.Time, match func(ack) bool) (first ack) {
	harness.Eventually(s.tb, what, func() (found bool) {
		first, found = s.firstAck(after, match)
		return found
	})
	return first
}
