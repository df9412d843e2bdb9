package crash

import (
	"testing"
	"time"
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
