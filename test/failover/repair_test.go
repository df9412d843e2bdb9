//go:build system && !race

package failover

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/test/harness"
)

func (n *node) dial() *client.Conn {
	conn, err := client.Dial(n.tb.Context(), loopback(n.port))
	must(n.tb, err)
	n.tb.Cleanup(conn.Close)
	return conn
}

func (n *node) send(q client.Queue, count, size int) {
	conn := n.dial()
	for i := range count {
		_, err := conn.Send(n.tb.Context(), q, nil, fmt.Appendf(nil, "<%s %d>%s", q.Topic, i, strings.Repeat(".", size)))
		must(n.tb, err)
	}
}

// count is how many messages a consumer gets from a queue.
func (n *node) count(q client.Queue) (messages int) {
	var next int64
	harness.Eventually(n.tb, "the consumer reaches the queue's end", func() bool {
		pulled, err := n.dial().Pull(n.tb.Context(), q.PullRequest(next, 1024, "*", 0))
		if err == nil {
			messages, next = messages+len(pulled.Records), pulled.Next
		}
		return err == nil && next >= pulled.Max
	})
	return messages
}

// overwrite changes the first segment, from the place that holds text on.
func (n *node) overwrite(text string, with []byte) {
	path := filepath.Join(n.dir, "commitlog", strings.Repeat("0", 20))
	data, err := os.ReadFile(path)
	must(n.tb, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(n.tb, err)
	_, err = file.WriteAt(with, int64(bytes.Index(data, []byte(text))))
	must(n.tb, err)
	must(n.tb, file.Close())
}

// promote makes a follower the only node that can be elected, and then has it elected.
func (s *set) promote(n *node) {
	leader, _ := s.awaitWhole()
	if leader == n {
		return
	}
	for _, other := range s.others(leader) {
		if other != n {
			other.kill()
			s.awaitStatus("the other follower is dropped", func(st status) bool { return !st.inSync(other) })
		}
	}
	if leader.executable == executable {
		leader.terminate()
	} else {
		leader.kill() // a leader of b1ee2cd that resigns can take its last follower out of the in-sync set
	}
	s.awaitStatus("the node is elected", func(st status) bool { return st.Leader == n.name && st.Error == "" })
	s.recoverAll()
	s.awaitWhole()
}

func TestSystemADamagedFollowerIsRepairedBeforeItLeads(t *testing.T) {
	s := startSet(t)
	leader, _ := s.awaitWhole()
	bulk, orders, follower := client.Queue{Topic: "bulk"}, client.Queue{Topic: topic}, s.others(leader)[0]
	leader.send(bulk, 100, 1000)
	follower.kill()
	follower.overwrite("<bulk 50>", make([]byte, 4096))
	s.awaitStatus("the follower is dropped", func(st status) bool { return !st.inSync(follower) })
	follower.start()
	s.awaitWhole()
	leader.send(orders, 60, 10)
	s.promote(follower)
	if inOrders, inBulk := follower.count(orders), follower.count(bulk); inOrders != 60 || inBulk != 100 {
		t.Errorf("a consumer gets %d of 60 orders, and %d of 100 others", inOrders, inBulk)
	}
}

func TestSystemALeaderRepairsWhatAConsumerMeets(t *testing.T) {
	s := startSet(t)
	leader, _ := s.awaitWhole()
	orders, next := client.Queue{Topic: topic}, s.others(leader)[0]
	leader.send(orders, 100, 1000)
	s.promote(next) // which has none of them in memory
	next.overwrite("<orders 50>", []byte("="))
	if got := next.count(orders); got != 100 {
		t.Errorf("a consumer gets %d of 100", got)
	}
	next.terminate()
	next.tool("verify")
}

func TestSystemASetSurvivesWhatEtcdLoses(t *testing.T) {
	for _, loss := range []string{"restored", "emptied"} {
		t.Run(loss, func(t *testing.T) {
			s := startSet(t)
			data, older := filepath.Join(s.etcd.Dir, "data"), t.TempDir()
			first, _ := s.awaitWhole()
			s.etcd.Kill()
			if loss == "restored" {
				must(t, os.CopyFS(older, os.DirFS(data)))
			}
			s.etcd.Start()
			// Both followers stay up: one that has missed etcd for a while stands only if it can ask another node.
			first.terminate()
			s.awaitStatus("another node is elected", func(st status) bool { return st.Leader != first.name && st.Error == "" })
			first.start()
			leader, term := s.awaitWhole()
			l := s.startLoad()

			// The older state lists this node, which now falls behind.
			first.kill()
			s.awaitStatus("it is dropped", func(st status) bool { return !st.inSync(first) })
			s.awaitTraffic()
			s.etcd.Kill()
			must(t, os.RemoveAll(data))
			must(t, os.CopyFS(data, os.DirFS(older)))
			must(t, os.Chmod(data, 0o700))
			leader.kill()
			s.etcd.Start()
			first.start()

			s.awaitAck("another leader acknowledges", time.Now(), func(a ack) bool { return a.port != leader.port })
			s.recoverAll()
			if _, now := s.awaitWhole(); now <= term {
				t.Errorf("term %d follows term %d", now, term)
			}
			if logs := s.nodes[0].log() + s.nodes[1].log() + s.nodes[2].log(); !strings.Contains(logs, "etcd has lost the set's state") {
				t.Error("no node says what has happened")
			}
			l.finish()
			s.checkStores()
		})
	}
}

func TestSystemAMemberThatHasLeftIsListedUntilItIsRetired(t *testing.T) {
	s := startSet(t)
	leader, _ := s.awaitWhole()
	gone, next := s.others(leader)[0], s.others(leader)[1]
	leader.send(client.Queue{Topic: topic}, 1, 10)
	gone.kill()
	isMissed := func(st status) bool { return slices.Contains(st.Nodes, member{Address: gone.name}) }
	s.awaitStatus("the leader misses it", isMissed)
	leader.terminate()
	s.awaitStatus("the next leader misses it", func(st status) bool { return st.Leader == next.name && isMissed(st) })
	leader.start()
	s.awaitStatus("the old leader follows", func(st status) bool { return st.inSync(leader) })

	forget := func(n *node) (string, error) {
		output, err := exec.Command(executable, "cluster", "--etcd", s.etcd.URL(), "--broker-name", brokerName, "--forget", n.name).CombinedOutput()
		return string(output), err
	}
	if output, err := forget(leader); err == nil || !strings.Contains(output, "is running") {
		t.Errorf("retiring a live node got %q, %v", output, err)
	}
	if output, err := forget(gone); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s.awaitStatus("it is not listed", func(st status) bool { return st.Error == "" && len(st.Nodes) == 2 })
	next.terminate()
	s.awaitStatus("nor by the next leader", func(st status) bool { return st.Leader == leader.name && st.Error == "" && !isMissed(st) })
}
