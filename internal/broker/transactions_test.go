package broker_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/test/harness"
)

// inGroupP are the properties of a half message of producer group p.
const inGroupP = "TRAN_MSG=true PGROUP=p"

var givenUpQueue = queueOf(topics.Undecided)

func verdict(half sent, outcome int64) transactions.Verdict {
	return transactions.Verdict{Handle: half.logOffset, Outcome: outcome, Group: "p"}
}

func (c *client) tryEnd(v transactions.Verdict) error {
	return c.acknowledged(c.f.broker.Transactions.End(c.begin(), c.user, v))
}

func (c *client) end(v transactions.Verdict) {
	c.f.t.Helper()
	must(c.f.t, c.tryEnd(v))
}

func (c *client) isTooLateToCommit(half sent) {
	c.f.t.Helper()
	c.f.rejects(c.tryEnd(verdict(half, record.FlagCommitted)), errs.TransactionNotFound, "no undecided transaction")
}

func (c *client) tryResume(givenUp record.Record) (decided bool, err error) {
	return c.f.broker.Transactions.Resume(c.begin(), c.user, givenUp.LogOffset(), "")
}

func (c *client) resume(givenUp record.Record, wantDecided bool) {
	c.f.t.Helper()
	if decided, err := c.tryResume(givenUp); decided != wantDecided || err != nil {
		c.f.t.Errorf("the resumed transaction is decided: %v (%v)", decided, err)
	}
}

func (c *client) nextCheck() record.Record {
	c.f.t.Helper()
	c.f.eventually("a check arrives", func() bool { return len(c.checks) > 0 })
	return <-c.checks
}

// runOutOfChecks sends a half message, and says that its outcome is unknown until it is given up.
func (f *fixture) runOutOfChecks(body, text string) (half sent, givenUp record.Record) {
	f.t.Helper()
	p := f.connect().produce("undecided", "p")
	defer p.close()
	half = p.send(queue, body, inGroupP+" "+text)
	for range f.config.Transactions.MaxChecks {
		p.nextCheck()
		p.end(verdict(half, 0))
	}
	return half, f.await(givenUpQueue, 1)[0]
}

func eachFlushMode(t *testing.T, test func(*testing.T, *fixture), settings ...setting) {
	for _, mode := range flush.Modes {
		t.Run(string(mode), func(t *testing.T) {
			simulate(t, test, append(settings, func(f *fixture) { f.options.Flush = mode })...)
		})
	}
}

func TestATransactionIsDecidedOnce(t *testing.T) {
	eachFlushMode(t, func(t *testing.T, f *fixture) {
		undone, later, kept := f.send(queue, "undone", inGroupP), f.send(queue, "later", inGroupP), f.send(queue, "kept", inGroupP+" UNIQ_KEY=k")
		commit := func(group, messageID string) error {
			return f.tryEnd(transactions.Verdict{Handle: kept.logOffset, Outcome: record.FlagCommitted, Group: group, MessageID: messageID})
		}
		f.rejects(commit("other", ""), errs.TransactionNotFound, "another producer group")
		f.rejects(commit("p", "other"), errs.TransactionNotFound, "or message id")
		f.rejects(f.tryEnd(verdict(kept, 4)), errs.Invalid, "must be 8, 12 or 0")
		f.end(verdict(later, 0))
		f.holds(queue, "")
		must(t, commit("p", "k"))
		f.end(verdict(undone, record.FlagRolledBack))
		for range 2 {
			f.isTooLateToCommit(kept)
			f.isTooLateToCommit(undone)
			f.restart()
		}
		f.end(verdict(later, record.FlagCommitted))
		if got := f.await(queue, 2); bodies(got) != "kept later" || got[0].SysFlag() != record.FlagCommitted || got[0].Settles() != kept.logOffset {
			t.Errorf("got %q", got)
		}
	})
}

func TestProducersAreAskedUntilTheChecksRunOut(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.produce("c", "p")
		f.send(queue, "immune", inGroupP+" CHECK_IMMUNITY_TIME_IN_SECONDS=3600")
		half, due := f.send(queue, "silent", inGroupP+" UNIQ_KEY=k"), time.Now().Add(6*time.Second)
		for check := 1; check <= 15; check++ {
			asked := <-f.checks
			if p, late := asked.Properties(), time.Since(due); asked.LogOffset() != half.logOffset || string(asked.Body()) != "silent" ||
				string(p.Get("UNIQ_KEY")) != "k" || string(p.Get("TRANSACTION_CHECK_TIMES")) != strconv.Itoa(check) || late < 0 || late > time.Second {
				t.Fatalf("check %d is %v late: %q", check, late, asked)
			}
			due = time.Now().Add(30 * time.Second)
			f.produce("c", "p") // A heartbeat shows that the check has arrived.
		}
		if got := f.await(givenUpQueue, 1); bodies(got) != "silent" || string(got[0].Properties().Get("REAL_TOPIC")) != "t" || len(f.checks) > 0 {
			t.Errorf("got %q, and %d more checks", got, len(f.checks))
		}
		f.holds(queue, "")
	}, func(f *fixture) { f.config.Transactions = transactions.Defaults })
}

func TestChecksThatReachNobodyDoNotCount(t *testing.T) {
	for _, fate := range []string{"closed", "stuck"} {
		t.Run(fate, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				p := f.connect().produce("c", "p")
				half := p.send(queue, "patient", inGroupP)
				// A stuck producer only says nothing more, like a frozen process whose kernel takes the checks.
				if fate == "closed" {
					p.close()
				}
				time.Sleep(10 * time.Minute)
				f.holds(givenUpQueue, "")
				if got := f.broker.Report().Unreachable["t"]; got != 1 {
					t.Errorf("%d transactions are unreachable", got)
				}
				p.close()
				if back := f.connect().produce("c", "p"); string(back.nextCheck().Body()) != "patient" {
					t.Error("the producer is not asked on its return")
				}
				f.end(verdict(half, record.FlagCommitted))
				f.holds(queue, "patient")
				f.eventually("none is unreachable", func() bool { return f.broker.Report().Unreachable["t"] == 0 })
			})
		})
	}
}

func TestAFullDiskUsesUpNoChecks(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		half := f.produce("c", "p").send(queue, strings.Repeat("h", 2000), inGroupP+" CHECK_IMMUNITY_TIME_IN_SECONDS=60")
		f.device.SetFaults(simdisk.Faults{Full: true})
		f.eventually("the disk is full", func() bool { return errorOf(f.trySend(message(queueAt(1), strings.Repeat("x", 1500), ""))) != nil })
		for range 3 {
			f.nextCheck()
			f.rejects(f.tryEnd(verdict(half, record.FlagCommitted)), errs.DiskFull, "disk is full")
		}
	}, smallLog(0, 0), func(f *fixture) { f.config.Transactions.MaxChecks = 1 })
}

func TestACommitCountsOnceAfterTheChecksHaveRunOut(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		half, givenUp := f.runOutOfChecks("late", "UNIQ_KEY=k")
		f.rejects(f.tryEnd(transactions.Verdict{Handle: half.logOffset, Outcome: record.FlagCommitted, Group: "other"}), errs.TransactionNotFound, "another producer group")
		f.end(verdict(half, record.FlagCommitted))
		if got := f.broker.Report().TopicMeters("t").GivenUp.Load(); got != 1 {
			t.Errorf("%d were given up", got)
		}
		f.restart()
		if got := f.broker.Report().AwaitingRedrive; got != 1 {
			t.Errorf("%d await a redrive", got)
		}
		f.isTooLateToCommit(half)
		f.resume(givenUp, true)
		f.isTooLateToCommit(half)
		f.holds(queue, "late")
	})
}

func TestARollbackIsFinalAfterTheChecksHaveRunOut(t *testing.T) {
	for _, resumedFirst := range []bool{false, true} {
		simulate(t, func(_ *testing.T, f *fixture) {
			half, givenUp := f.runOutOfChecks("undone", "UNIQ_KEY=k")
			if resumedFirst {
				f.resume(givenUp, false)
			}
			f.end(verdict(half, record.FlagRolledBack))
			f.restart()
			f.isTooLateToCommit(half)
			f.resume(givenUp, true)
			f.holds(queue, "")
		})
	}
}

func TestATransactionThatWasGivenUpIsResumedWhateverItsProperties(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		const others = len(inGroupP + " UNIQ_KEY=k v= CLUSTER=DefaultCluster ")
		value := strings.Repeat("v", record.MaxPropertiesSize-others)
		half, givenUp := f.runOutOfChecks("full", "UNIQ_KEY=k v="+value)
		if topic := givenUp.Properties().Get("REAL_TOPIC"); string(topic) != "t" {
			t.Errorf("its topic is %q", topic)
		}
		f.resume(givenUp, false)
		f.resume(givenUp, false)
		f.restart()
		if asked := f.connect().produce("c", "p").nextCheck(); asked.LogOffset() != half.logOffset || string(asked.Topic()) != "t" {
			t.Errorf("the check is of %d in %s", asked.LogOffset(), asked.Topic())
		}
		f.end(verdict(half, record.FlagCommitted))
		got := f.await(queue, 1)
		if len(got) != 1 || string(got[0].Properties().Get("v")) != value || got[0].Properties().Get("REAL_TOPIC") != nil {
			t.Errorf("got %d messages, the first with %.100q", len(got), got[0].Properties())
		}
		f.rejects(errorOf(f.tryResume(got[0])), errs.TransactionNotFound, "no message of "+topics.Undecided)
	})
}

func TestTheSenderIsAskedWhileItIsThere(t *testing.T) {
	const halves = 20
	for _, story := range []string{"stays", "has sent no heartbeat", "reconnects", "reconnects after a late heartbeat", "meets a restart"} {
		t.Run(story, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				other, sender := f.connect().produce("other", "p"), f.connect()
				if !strings.Contains(story, "heartbeat") {
					sender.produce("sender", "p")
				}
				for range halves {
					sender.send(queue, "open", inGroupP)
				}
				switch story {
				case "reconnects", "reconnects after a late heartbeat":
					sender.produce("sender", "p").close()
					sender = f.connect().produce("sender", "p")
				case "meets a restart":
					f.restart()
					other, sender = f.connect().produce("other", "p"), f.connect().produce("sender", "p")
				}
				time.Sleep(time.Minute)
				if len(sender.checks) != 2*halves || len(other.checks) > 0 {
					t.Errorf("%d checks went to the sender, and %d to the other producer", len(sender.checks), len(other.checks))
				}
			})
		})
	}
}

func TestAnotherProducerIsAskedOnceTheSenderHasLeft(t *testing.T) {
	for _, leave := range []func(*client){
		func(c *client) { c.session.Leave("p", "") },
		func(c *client) { c.produce("sender", "q") },
	} {
		simulate(t, func(t *testing.T, f *fixture) {
			other, sender := f.connect().produce("other", "p"), f.connect()
			sender.send(queue, "orphan", inGroupP)
			leave(sender)
			if got := other.nextCheck().Body(); string(got) != "orphan" || len(sender.checks) > 0 {
				t.Errorf("got %q, and the sender %d checks", got, len(sender.checks))
			}
		})
	}
}

func TestChecksReachTheProxyWhereItListens(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		listening, sending := f.connect().produce("rmq-proxy-producer-client", "p"), f.connect()
		sending.send(queue, "open", inGroupP)
		if got := string(listening.nextCheck().Body()); got != "open" || len(sending.checks) > 0 {
			t.Errorf("got %q, and %d checks went to the connection that drops them", got, len(sending.checks))
		}
		listening.session.Leave("p", "")
		sending.nextCheck()
	})
}

func withACL(f *fixture) {
	var text strings.Builder
	text.WriteString("accounts:\n")
	for name, rights := range map[string]string{
		"writer": "topicPerms: [t=PUB]", "other": "defaultTopicPerm: PUB|SUB, topicPerms: [t=DENY]", "clerk": "admin: true, topicPerms: [t=DENY]",
	} {
		fmt.Fprintf(&text, "- {accessKey: %s, secretKey: %[1]s-hunter2, %s}\n", name, rights)
	}
	var err error
	f.config.ACL, err = auth.Load(harness.WriteFile(f.t, text.String()), false)
	must(f.t, err)
}

func (f *fixture) connectAs(user string) *client {
	c := f.connect()
	c.user = f.config.ACL.Lookup(c.address.Addr(), []byte(user))
	return c
}

func TestOnlyItsProducerCommitsLateAndOnlyAnAdminResumes(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		half, givenUp := f.runOutOfChecks("late", "")
		for _, name := range []string{"other", "clerk"} {
			c := f.connectAs(name)
			f.rejects(c.tryEnd(verdict(half, record.FlagCommitted)), errs.Unauthorized, "needs")
			f.rejects(errorOf(c.tryResume(givenUp)), errs.Unauthorized, "needs")
			f.rejects(errorOf(f.broker.Transactions.List(t.Context(), c.user, 0)), errs.Unauthorized, "needs")
		}
		f.connectAs("writer").end(verdict(half, record.FlagCommitted))
		f.holds(queue, "late")
	}, withACL)
}

func TestACheckGoesOnlyToAProducerOfItsTopic(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		// The other user even has the sender's client id.
		other, sender := f.connectAs("other").produce("sender", "p"), f.connectAs("writer").produce("sender", "p")
		sender.send(queue, "half", inGroupP)
		sender.nextCheck()
		sender.close()
		time.Sleep(time.Minute)
		if got := f.connectAs("writer").produce("successor", "p").nextCheck().Body(); string(got) != "half" || len(other.checks) > 0 {
			t.Errorf("got %q, and a user without a right on the topic got %d checks", got, len(other.checks))
		}
	}, withACL)
}

// prepared gives a send the flag that clients set for a transaction's message, and for one that was part of a transaction.
func prepared(r broker.SendRequest, producerGroup string) broker.SendRequest {
	r.Messages[0].SysFlag, r.ProducerGroup = record.FlagPrepared, []byte(producerGroup)
	return r
}
