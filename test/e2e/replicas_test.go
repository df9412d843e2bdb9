package e2e

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// become starts the node again in a role, with a port for replicas that stays.
func (f *fixture) become(role node.Role, master *fixture) {
	f.Close()
	must(f.t, f.stop())
	if f.config.ReplicaListen == "" {
		f.config.ReplicaListen = harness.ReserveAddress(f.t)
	}
	f.config.Role, f.config.BrokerID, f.config.Master, f.config.SlaveWait = role, 0, "", time.Millisecond
	if master != nil {
		f.config.BrokerID, f.config.Master = 1, master.config.ReplicaListen
	}
	f.start()
}

func newSlave(master *fixture, options store.Options, changes ...func(*fixture)) *fixture {
	f := newFixture(master.t, options, changes...)
	f.config.Dir = master.t.TempDir()
	f.become(node.Slave, master)
	return f
}

func (f *fixture) awaitSlave() {
	f.t.Helper()
	harness.Eventually(f.t, "a slave is in sync, and has all", func() bool {
		status, err := replica.AskStatus(f.t.Context(), f.id, f.config.ReplicaListen)
		return err == nil && len(status.Nodes) == 2 && status.Nodes[1].InSync && status.Nodes[1].Connected && *status.Nodes[1].LagBytes == 0
	})
}

// redial waits until the broker answers for topic t.
func (f *fixture) redial() {
	harness.Eventually(f.t, "the broker serves", func() bool {
		f.Conn = f.dial(f.at.Broker)
		_, err := f.Offset(f.t.Context(), queue.Request(wire.GetMaxOffset))
		return err == nil
	})
}

func TestSilentCallersDoNotFillTheReplicaPort(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	master.become(node.AsyncMaster, nil)
	for range 100 {
		silent, err := net.Dial("tcp", master.config.ReplicaListen)
		must(t, err)
		t.Cleanup(func() { _ = silent.Close() })
	}
	_, err := replica.AskStatus(t.Context(), master.id, master.config.ReplicaListen)
	must(t, err)
}

func TestASlaveStandsInForItsMaster(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	master.send("", "before")
	master.become(node.SyncMaster, nil)
	master.rejects(queue.SendRequest(nil, []byte("refused")), wire.Unavailable, "1 of the 2 nodes")
	master.config.MinInSync = 1
	master.restart()
	alone, err := master.RoundTrip(t.Context(), queue.SendRequest(nil, []byte("alone")))
	must(t, err)
	if alone.Code != wire.NoSlave || string(alone.Field("queueOffset")) != "1" {
		t.Errorf("without a slave a send got %+v", alone)
	}
	master.config.MinInSync = node.DefaultMinInSync
	master.restart()
	slave := newSlave(master, store.Options{})
	master.awaitSlave()
	master.send("", "both")
	master.do(commit("g", 1))
	master.Close()
	must(t, master.stop())

	slave.redial()
	slave.holds(queue, "before alone both")
	harness.Eventually(t, "the slave has the group's offset", func() bool {
		offset, err := slave.Offset(t.Context(), position("g"))
		return err == nil && offset == 1
	})
	slave.rejects(queue.SendRequest(nil, []byte("x")), wire.Unavailable, "is a slave")
	if ahead := slave.pull(queue.PullRequest(9, 1, "*", 0)); ahead.Code != wire.NothingNew || ahead.Next != 9 {
		t.Errorf("a consumer that is ahead of the slave got %+v", ahead)
	}
	slave.do(commit("g", 7)) // beyond the queue's end, as after a truncation
	slave.do(commit("new", 2))
	slave.restart()
	slave.standsAt("g", 3)

	master.config.SlaveWait = time.Minute
	master.start()
	master.standsAt("g", 3)
	master.standsAt("new", 2)
	master.send("", "again") // it waits for the slave that it has met
}

func TestAnEmptySlaveGetsWhatRetentionHasTakenAndCanBePromoted(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{SegmentSize: 64 << 10, RetentionSize: 8 * 64 << 10})
	master.become(node.AsyncMaster, nil)
	master.do(commit("g", 0))
	half := master.sendWith(queue, "half", "TRAN_MSG=true PGROUP=p")
	other, fill := client.Queue{Topic: "t", ID: 1}, strings.Repeat("x", 10_000)
	for range 100 {
		master.sendWith(other, fill, "")
	}
	// Its segments are not like the master's, so it has to start over once more.
	slave := newSlave(master, store.Options{SegmentSize: 128 << 10})
	master.awaitSlave()
	for range 100 {
		master.sendWith(other, fill, "")
	}
	master.awaitSlave()
	master.Close()
	must(t, master.stop())

	slave.redial()
	slave.do(commit("late", 0))
	slave.become(node.AsyncMaster, nil)
	slave.responds(with(position("g"), "setZeroIfNotFound", "false"))
	slave.responds(with(position("late"), "setZeroIfNotFound", "false"))
	slave.do(verdict(half, record.FlagCommitted))
	slave.holds(queue, "half")
	if oldest, end := slave.offset(other.Request(wire.GetMinOffset)), slave.offset(other.Request(wire.GetMaxOffset)); oldest < 100 || end != 200 {
		t.Errorf("the promoted slave has the offsets %d to %d", oldest, end)
	}
	master.become(node.Slave, slave)
	slave.awaitSlave()
}

func TestASlaveNeverGivesUpWhatWasCommitted(t *testing.T) {
	t.Parallel()
	master, unrelated := newFixture(t, store.Options{}), newFixture(t, store.Options{})
	master.become(node.AsyncMaster, nil)
	slave := newSlave(master, store.Options{})
	master.awaitSlave()
	refused := func(f, by *fixture, words string) {
		t.Helper()
		f.Close()
		must(t, f.stop())
		config := f.config
		config.Ready, config.Replicas = nil, node.Replicas{Role: node.Slave, BrokerID: 1, Master: by.config.ReplicaListen, MinInSync: node.DefaultMinInSync}
		if err := node.Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v", err)
		}
	}
	refused(unrelated, master, "another store")

	slave.become(node.AsyncMaster, nil)
	master.send("", "only here")
	slave.send("", "only there")
	refused(master, slave, "that the leader lacks")
	master.config.Replicas = node.Defaults().Replicas
	master.start()
	master.holds(queue, "only here")
}

func TestFlagsThatMakeNoReplica(t *testing.T) {
	for want, change := range map[string]func(*node.Config){
		"give only one":              func(c *node.Config) { c.Role, c.Etcd = node.SyncMaster, []string{"x"} },
		"--replica-listen goes with": func(c *node.Config) { c.Role = node.SyncMaster },
		"--broker-id of 1":           func(c *node.Config) { c.Role = node.Slave },
		"finds its master":           func(c *node.Config) { c.Role, c.BrokerID = node.Slave, 1 },
		"--min-in-sync goes":         func(c *node.Config) { c.MinInSync = 3 },
		"needs the flush mode sync":  func(c *node.Config) { c.Role, c.ReplicaListen, c.Store.Flush = node.SyncMaster, "127.0.0.1:0", "async" },
	} {
		config := node.OnFreePorts(t.TempDir(), store.Options{})
		change(&config)
		if err := node.Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASlaveFindsItsMasterThroughTheNameServerAndRemembersIt(t *testing.T) {
	t.Parallel()
	master, slave := newFixture(t, store.Options{}), newFixture(t, store.Options{})
	master.become(node.SyncMaster, nil)
	slave.config.Dir, slave.config.Namesrvs = t.TempDir(), []string{master.at.Namesrv.String()}
	slave.config.Role, slave.config.BrokerID = node.Slave, 1
	slave.restart()
	master.awaitSlave()
	master.Close()
	must(t, master.stop())
	slave.restart()
	master.config.SlaveWait = time.Minute
	master.start() // with its name server on another port
	master.send("", "on both")
}

func TestARetryNeedsItsReplicasToo(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	back := request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(master.send("", "failed")), "delayLevel", "-1")
	master.become(node.SyncMaster, nil)
	master.rejects(back, wire.Unavailable, "1 of the 2 nodes")
	master.config.MinInSync = 1
	master.restart()
	master.do(back)
	master.holds(client.Queue{Topic: "%DLQ%g"}, "failed")
}
