package crash

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/uringmq/uringmq/test/harness"
)

// withBackups runs a test on a healthy cluster whose last host is spared, and whose backups are five seconds old.
func withBackups(t *testing.T, seed uint64, test func(*cluster)) {
	deterministically(t, seed, func(t *testing.T) {
		c, end := newCluster(t, seed, tally{})
		defer end()
		c.spared = c.hosts[2]
		c.heal()
		time.Sleep(5 * time.Second)
		c.backUp()
		time.Sleep(5 * time.Second)
		test(c)
		c.checkEnd()
	})
}

func TestARestoredMasterWaitsForEverySlave(t *testing.T) {
	withBackups(t, 4, func(c *cluster) {
		// The other slave is as old as the master's backup.
		for _, h := range c.unspared() {
			c.crash(h, true)
			c.restore(h)
		}
		c.startWithoutSpared()
	})
}

func TestTwoRestoredNodesDoNotOutvoteTheThird(t *testing.T) {
	withBackups(t, 1, func(c *cluster) {
		if !c.restoreTwo() {
			c.t.Error("the set was not healthy")
		}
	})
}

func TestTwoNodesGoOnAfterAPowerCutOfAllThree(t *testing.T) {
	withBackups(t, 1, func(c *cluster) {
		for _, h := range c.hosts {
			c.crash(h, true)
		}
		before := c.toldEnd()
		c.startWithoutSpared()
		if c.toldEnd() == before {
			c.t.Error("no send was acknowledged")
		}
	})
}

// An election takes the old leader out of the in-sync set, and empty directories know of no member.
func TestTwoEmptiedNodesWaitForOneThatIsOutOfSync(t *testing.T) {
	withBackups(t, 1, func(c *cluster) {
		c.setIdle(true)
		time.Sleep(8 * time.Second) // for the last timers
		c.spared = c.leader()
		c.crash(c.spared, true)
		time.Sleep(5 * time.Second)
		if c.leader() == c.spared {
			c.t.Error("nobody took over")
		}
		for _, h := range c.unspared() {
			c.crash(h, true)
			c.replaceDisk(h)
		}
		c.setIdle(false)
		c.startWithoutSpared()
	})
}

// An emptied etcd has no committed position, so only the members' logs show that a node is behind. Any of the three may stand first.
func TestARestoredNodeTakesABetterLogWhenEtcdIsEmpty(t *testing.T) {
	for _, seed := range []uint64{1, 2, 3} {
		for restored := range 2 {
			t.Run(fmt.Sprint(seed, "/", restored), func(t *testing.T) {
				withBackups(t, seed, func(c *cluster) {
					for _, h := range c.hosts {
						c.crash(h, true)
					}
					if !c.restoreEtcd(true) {
						c.t.Error("the set was not healthy")
					}
					c.restore(c.hosts[restored])
				})
			})
		}
	}
}

func TestARestoreDoesNotRetireAMemberThatCameBack(t *testing.T) {
	for name, test := range map[string]struct {
		seed    uint64
		restore func(*cluster) bool
	}{"elected": {1, (*cluster).restoreTwo}, "fixed roles": {4, (*cluster).restoreMasterAlone}} {
		t.Run(name, func(t *testing.T) {
			withBackups(t, test.seed, func(c *cluster) {
				if c.leader() == c.spared {
					c.spared = c.hosts[1]
				}
				c.crash(c.spared, false)
				time.Sleep(3 * time.Second)
				c.retire(c.spared)
				time.Sleep(3 * time.Second)
				for _, h := range c.hosts {
					h.backups = nil
				}
				c.backUp()
				if !test.restore(c) {
					c.t.Error("the set was not healthy")
				}
			})
		})
	}
}

// retire sends the leader what `uringmq cluster --forget` sends.
func (c *cluster) retire(h *host) {
	conn, err := c.network.dial(c.t.Context(), h.name, c.leader().name)
	harness.Must(c.t, err)
	defer func() { _ = conn.Close() }()
	harness.Must(c.t, conn.SetReadDeadline(time.Now().Add(time.Second)))
	hello := fmt.Sprintf(`{"Version":2,"StatusOnly":true,"Question":{"Forget":%q}}`, h.name)
	_, err = conn.Write(append(binary.BigEndian.AppendUint32([]byte{'H'}, uint32(len(hello))), hello...))
	harness.Must(c.t, err)
	if response, err := io.ReadAll(conn); !bytes.Contains(response, []byte("answering")) {
		c.t.Errorf("%s was not retired: %q, %v", h.name, response, err)
	}
}
