//go:build system && !race

package failover

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// released is the last build that speaks only version 1 of the replicas' protocol.
const released = "b1ee2cd"

func buildReleased(t *testing.T) string {
	dir := t.TempDir()
	archive, binary := filepath.Join(dir, "source.tar"), filepath.Join(dir, "uringmq")
	for _, command := range [][]string{
		{"git", "-C", "../..", "archive", "--output", archive, released},
		{"tar", "-C", dir, "-xf", archive},
		{"go", "-C", dir, "build", "-buildvcs=false", "-o", binary, "./cmd/uringmq"},
	} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("building %s needs git, tar and a clone with its history: %v: %v\n%s", released, command, err, output)
		}
	}
	return binary
}

func TestSystemRollingUpgrade(t *testing.T) {
	old := buildReleased(t)
	for _, leaderFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("etcd, leader first=", leaderFirst), func(t *testing.T) {
			s := startSetOf(t, old)
			l := s.startLoad()
			leader, _ := s.awaitWhole()
			for i, n := range upgradeOrder(s, leader, leaderFirst) {
				n.upgrade()
				s.awaitTraffic()
				// The new build must also lead the old one.
				s.awaitWhole()
				if i == 0 {
					s.promote(n)
					s.awaitTraffic()
				}
			}
			s.awaitStatus("all speak the new version", func(st status) bool { return st.Protocol == 2 })
			l.finish()
			s.checkStores()
		})
		t.Run(fmt.Sprint("fixed roles, master first=", leaderFirst), func(t *testing.T) {
			s := startFixedSet(t, old)
			l := s.startLoad()
			for i, n := range upgradeOrder(s, s.nodes[0], leaderFirst) {
				n.upgrade()
				s.awaitWhole()
				s.awaitAck("a send is acknowledged", time.Now(), func(a ack) bool { return a.producer == quick })
				if leaderFirst && i < 2 {
					s.refusesPop(s.nodes[0])
				}
			}
			s.awaitStatus("all speak the new version", func(st status) bool { return st.Protocol == 2 })
			must(t, s.pop(s.nodes[0]))
			l.finish()
			s.checkStores()
			s.checkLockedOut(old)
		})
	}
}

func upgradeOrder(s *set, leader *node, leaderFirst bool) []*node {
	order := append(s.others(leader), leader)
	if leaderFirst {
		slices.Reverse(order)
	}
	return order
}

func (n *node) upgrade() {
	n.terminate()
	n.executable = executable
	n.start()
}

// startFixedSet makes the first node a synchronous master, and the others its slaves.
func startFixedSet(t *testing.T, binary string) *set {
	s := newSet(t, binary)
	s.master = s.nodes[0].name
	for id, n := range s.nodes {
		role := []string{"--role", "sync-master"}
		if id > 0 {
			role = []string{"--role", "slave", "--broker-id", fmt.Sprint(id), "--master", s.master}
		}
		n.flags = slices.Concat(s.commonFlags(n), role, []string{"--replica-listen", n.name})
	}
	s.open()
	return s
}
