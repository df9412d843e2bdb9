package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// flipBitIn damages the first place in the first segment that holds text.
func (f *fixture) flipBitIn(text string) {
	file, err := os.OpenFile(filepath.Join(f.config.Dir, "commitlog", strings.Repeat("0", 20)), os.O_RDWR, 0)
	must(f.t, err)
	data, err := os.ReadFile(file.Name())
	must(f.t, err)
	at := bytes.Index(data, []byte(text))
	if at < 0 {
		f.t.Fatalf("the log has no %q", text)
	}
	_, err = file.WriteAt([]byte{data[at] ^ 1}, int64(at))
	must(f.t, err)
	must(f.t, file.Sync())
	must(f.t, file.Close())
}

// fillBlock keeps what was sent out of the last block, which the next write would repeat from memory.
func (f *fixture) fillBlock() {
	f.sendWith(client.Queue{Topic: queue.Topic, ID: 1}, strings.Repeat(".", 4096), "")
}

func (f *fixture) halt() {
	f.Close()
	must(f.t, f.stop())
}

func (f *fixture) awaitMetric(name, value string) {
	f.t.Helper()
	line := regexp.MustCompile(`(?m)^` + name + `\{.*\} ` + value + `$`)
	harness.Eventually(f.t, name+" is "+value, func() bool {
		page := f.get("/metrics")
		return strings.HasPrefix(page, fmt.Sprint(http.StatusOK)) && line.MatchString(page)
	})
}

// consumeAll pulls as a client does: it tries again after an error, and goes where it is sent.
func (f *fixture) consumeAll(end int64) string {
	f.t.Helper()
	var got []record.Record
	var next int64
	harness.Eventually(f.t, "the consumer reaches the queue's end", func() bool {
		pulled, err := f.Pull(f.t.Context(), queue.PullRequest(next, 32, "*", 0))
		if err != nil {
			f.redial()
			return false
		}
		got, next = append(got, pulled.Records...), pulled.Next
		return next >= end
	})
	return bodies(got)
}

func newPair(t *testing.T, role node.Role, messages ...string) (master, slave *fixture) {
	options := store.Options{SegmentSize: 1 << 20}
	master = newFixture(t, options)
	for _, body := range messages {
		master.send("", body)
	}
	master.fillBlock()
	master.become(role, nil)
	slave = newSlave(master, options)
	master.awaitSlave()
	return master, slave
}

func TestAMasterRepairsWhatAConsumerMeets(t *testing.T) {
	t.Parallel()
	master, _ := newPair(t, node.SyncMaster, "first", "second", "third")
	master.flipBitIn("second")
	if got := master.consumeAll(3); got != "first second third" {
		t.Errorf("the consumer got %q", got)
	}
	master.awaitMetric("uringmq_damage_mended_total", "1")
	master.awaitMetric("uringmq_damaged_stretches", "0")
	master.halt()
	if report, err := store.Verify(t.Context(), master.config.Dir, store.Options{}, nil); err != nil || len(report.Damage) > 0 {
		t.Errorf("the master's copy has %v (%v)", report.Damage, err)
	}
}

func TestASlaveRepairsWhatAReplayMeets(t *testing.T) {
	t.Parallel()
	master, slave := newPair(t, node.SyncMaster, "first", "second")
	slave.halt()
	slave.flipBitIn("second")
	must(t, os.Remove(filepath.Join(slave.config.Dir, "checkpoint")))
	slave.start()
	master.awaitSlave()
	master.send("", "third")
	if got := slave.consumeAll(3); got != "first second third" {
		t.Errorf("the consumer got %q", got)
	}
}

func TestAConsumerWaitsForAnAbsentSlaveUntilThatIsRetired(t *testing.T) {
	t.Parallel()
	master, slave := newPair(t, node.AsyncMaster, "first", "second")
	slave.halt()
	master.restart()
	master.awaitMetric("uringmq_replica_in_sync", "0")
	master.flipBitIn("first")
	master.rejects(queue.PullRequest(0, 32, "*", 0), wire.SystemError, slave.config.ReplicaListen)

	must(t, replica.Forget(t.Context(), nil, master.config.ReplicaListen, slave.config.ReplicaListen))
	if got := master.consumeAll(2); got != "second" {
		t.Errorf("the consumer got %q", got)
	}
	if page := master.get("/metrics"); strings.Contains(page, slave.config.ReplicaListen) {
		t.Error("the retired slave still has a series")
	}
	if err := replica.Forget(t.Context(), nil, master.config.ReplicaListen, "127.0.0.1:1"); err == nil || !strings.Contains(err.Error(), "no member") {
		t.Errorf("retiring an unknown node got %v", err)
	}
}

func TestASlaveJoinsOverDamageThatNobodyCanRepair(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{SegmentSize: 1 << 20})
	for _, body := range []string{"first", "second", "third"} {
		master.send("", body)
	}
	master.fillBlock()
	master.become(node.SyncMaster, nil)
	master.flipBitIn("second")
	slave := newSlave(master, store.Options{SegmentSize: 1 << 20})
	master.awaitSlave()
	master.send("", "fourth")
	for _, f := range []*fixture{master, slave} {
		if got := f.consumeAll(4); got != "first third fourth" {
			t.Errorf("the consumer got %q", got)
		}
	}
}

func TestAMasterThatWasSetBackTakesItsSlavesLog(t *testing.T) {
	for _, restored := range []bool{false, true} {
		t.Run(fmt.Sprint("restored=", restored), func(t *testing.T) {
			t.Parallel()
			master, slave := newPair(t, node.SyncMaster, "first")
			master.halt()
			older := t.TempDir()
			if restored {
				must(t, os.CopyFS(older, os.DirFS(master.config.Dir)))
			}
			master.start()
			master.awaitSlave()
			master.redial()
			master.send("", "second")
			master.halt()

			// The master is up before its slave can call.
			slave.halt()
			master.config.Dir = older
			master.start()
			slave.start()
			master.awaitSlave()
			master.redial()
			master.send("", "third")
			for _, f := range []*fixture{master, slave} {
				if got := f.consumeAll(3); got != "first second third" {
					t.Errorf("the consumer got %q", got)
				}
			}
		})
	}
}

func TestAnEmptiedMasterThatHasTakenSendsStopsAndItsSlaveServesOn(t *testing.T) {
	t.Parallel()
	master, slave := newPair(t, node.AsyncMaster, "old")
	slave.halt()
	master.halt()
	master.config.Dir = t.TempDir()
	master.start()
	master.send("", "new")
	slave.start()
	harness.Eventually(t, "the slave says what has happened", func() bool { return slave.log.has("may be the only copy") })
	master.Close()
	if err := master.stop(); err == nil || !strings.Contains(err.Error(), "has lost messages that its slave has") {
		t.Errorf("the master ended with %v", err)
	}
	slave.holds(queue, "old")
}

// To a name server the emptied master is another broker under the same name, and the older of the two.
func TestASlaveKeepsItsNameBesideAnEmptiedMaster(t *testing.T) {
	t.Parallel()
	names := newFixture(t, store.Options{}, func(f *fixture) { f.config.BrokerName = "other" })
	master, slave := newPair(t, node.SyncMaster, "first")
	for _, f := range []*fixture{slave, master} {
		f.halt()
		f.config.Namesrvs, f.config.NamesrvListen = []string{names.at.Namesrv.String()}, ""
	}
	master.config.Dir = t.TempDir()
	master.start()
	slave.start()
	master.awaitSlave()
	master.redial()
	master.send("", "second")
	if got := slave.consumeAll(2); got != "first second" {
		t.Errorf("the consumer got %q", got)
	}
}

// restoreAfterOneSend stops a master and its slave, and gives the master a directory that lacks the last message.
// The slave has that message, but stops before it can know that it was acknowledged.
func restoreAfterOneSend(t *testing.T, role node.Role) (master, slave *fixture) {
	master, slave = newPair(t, role, "first")
	master.halt()
	older := t.TempDir()
	must(t, os.CopyFS(older, os.DirFS(master.config.Dir)))
	master.start()
	master.awaitSlave()
	master.redial()
	master.send("", "second")
	master.awaitSlave()
	slave.halt()
	master.halt()
	must(t, os.RemoveAll(filepath.Join(slave.config.Dir, "checkpoint")))
	master.config.Dir = older
	return master, slave
}

func TestARestoredMasterThatGoesOnAloneNeverHasItsSlaveTruncate(t *testing.T) {
	for _, role := range []node.Role{node.AsyncMaster, node.SyncMaster} {
		t.Run(string(role), func(t *testing.T) {
			t.Parallel()
			master, slave := restoreAfterOneSend(t, role)
			if role == node.SyncMaster {
				master.config.MinInSync = 1
			}
			master.start()
			_, err := master.Do(t.Context(), queue.SendRequest(nil, []byte("other")), wire.NoSlave)
			must(t, err)
			slave.start()
			harness.Eventually(t, "the slave says what has happened", func() bool { return slave.log.has("may be the only copy") })
			master.Close()
			if err := master.stop(); err == nil || !strings.Contains(err.Error(), "has lost messages that its slave has") {
				t.Errorf("the master ended with %v", err)
			}
			slave.holds(queue, "first second")
		})
	}
}

func TestASyncMasterServesOnlyReadsUntilItsSlaveHasCalled(t *testing.T) {
	t.Parallel()
	master, slave := restoreAfterOneSend(t, node.SyncMaster)
	master.start()
	master.holds(queue, "first")
	if err := master.CreateTopic(t.Context(), "new", 1); !client.HasCode(err, wire.Unavailable) || !master.log.has(slave.config.ReplicaListen) {
		t.Errorf("a write got %v, or the log does not name the slave", err)
	}
	slave.start()
	master.awaitSlave()
	master.redial()
	master.send("", "third")
	master.holds(queue, "first second third")
}

func TestASyncMasterGoesOnWithoutASlaveThatIsRetired(t *testing.T) {
	t.Parallel()
	master, slave := newPair(t, node.SyncMaster, "first")
	slave.halt()
	master.restart()
	must(t, replica.Forget(t.Context(), nil, master.config.ReplicaListen, slave.config.ReplicaListen))
	newSlave(master, store.Options{SegmentSize: 1 << 20})
	master.awaitSlave()
	master.redial()
	master.send("", "second")
}
