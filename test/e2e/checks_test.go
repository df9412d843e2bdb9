package e2e

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

const (
	checkLimit        = 3
	resumeTransaction = 323
	listTransactions  = 30001
)

var givenUpQueue = client.Queue{Topic: topics.Undecided}

func newCheckedFixture(t *testing.T, limit int) *fixture {
	f := newFixture(t, store.Options{})
	f.config.Transactions = transactions.Config{Interval: 20 * time.Millisecond, MaxChecks: limit}
	f.restart()
	return f
}

// producer is the fixture on a connection of its own. With an id, it has sent a heartbeat for the group.
func (f *fixture) producer(id, group string) *fixture {
	p := *f
	p.Conn = f.dial(f.at.Broker)
	if id != "" {
		p.do(request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":%q}]}`, id, group)))
	}
	return &p
}

func (f *fixture) nextCheck() record.Record {
	f.t.Helper()
	harness.Eventually(f.t, "a check arrives", func() bool { return len(f.Notices) > 0 })
	half, _, err := record.Parse((<-f.Notices).Body)
	must(f.t, err)
	return half
}

// runOutOfChecks sends a half message, and answers "unknown" until it is given up.
func (f *fixture) runOutOfChecks(body, text string) client.Sent {
	f.t.Helper()
	p := f.producer("doubter", "p")
	defer p.Close()
	half := p.sendWith(queue, body, "TRAN_MSG=true PGROUP=p "+text)
	for range f.config.Transactions.MaxChecks {
		p.nextCheck()
		_, err := p.Call(f.t.Context(), verdict(half, 0))
		must(f.t, err)
	}
	harness.Eventually(f.t, "it is given up", func() bool {
		pulled, _ := f.Pull(f.t.Context(), givenUpQueue.PullRequest(0, 100, "*", 0)) // the topic may be yet to come
		return strings.Contains(bodies(pulled.Records), body)
	})
	return half
}

// outlastChecks returns once a newer transaction of another group has had more checks than any can.
func (f *fixture) outlastChecks() {
	p := f.producer("witness", "witnesses")
	for range 3 {
		half := p.sendWith(client.Queue{Topic: "t", ID: 3}, "witness", "TRAN_MSG=true PGROUP=witnesses")
		for range checkLimit - 1 {
			for fmt.Sprint(p.nextCheck().LogOffset()) != handleOf(half) {
			}
		}
		_, err := p.Call(f.t.Context(), with(verdict(half, record.FlagRolledBack), "producerGroup", "witnesses"))
		must(f.t, err)
	}
}

func (f *fixture) awaitSeries(name, value string) {
	f.t.Helper()
	series := regexp.MustCompile(`(?m)^` + name + `\{.*\} ` + value + `$`)
	harness.Eventually(f.t, name+" is "+value, func() bool { return series.MatchString(f.get("/metrics")) })
}

func TestChecksThatReachNobodyDoNotCount(t *testing.T) {
	for _, fate := range []string{"closed", "stuck"} {
		t.Run(fate, func(t *testing.T) {
			f := newCheckedFixture(t, checkLimit)
			p := f.producer("c", "p")
			half := p.sendWith(queue, "patient", "TRAN_MSG=true PGROUP=p")
			if fate == "closed" { // otherwise it only says nothing more, as a frozen process whose kernel takes the checks
				p.Close()
			}
			f.outlastChecks()
			if pulled, _ := f.Pull(t.Context(), givenUpQueue.PullRequest(0, 100, "*", 0)); strings.Contains(bodies(pulled.Records), "patient") {
				t.Fatal("it was given up")
			}
			f.awaitSeries("uringmq_transactions_unreachable", "1")
			p.Close()
			if back := f.producer("c", "p"); string(back.nextCheck().Body()) != "patient" {
				t.Error("the producer is not asked on its return")
			}
			f.do(verdict(half, record.FlagCommitted))
			f.holds(queue, "patient")
			f.awaitSeries("uringmq_transactions_unreachable", "0")
		})
	}
}

func TestACommitCountsOnceAfterTheChecksHaveRunOut(t *testing.T) {
	f := newCheckedFixture(t, checkLimit)
	half := f.runOutOfChecks("late", "UNIQ_KEY=k")
	commit := verdict(half, record.FlagCommitted)
	f.refuses(with(commit, "producerGroup", "other"), wire.SystemError, "another producer group")
	f.do(commit)
	f.awaitSeries("uringmq_transactions_given_up_total", "1")
	f.restart()
	f.awaitSeries("uringmq_transactions_awaiting_redrive", "1")
	f.refuses(commit, wire.SystemError, "no undecided transaction")
	if answer := f.do(resume(f.await(givenUpQueue, 1)[0])); !answer.Is("decided", "true") {
		t.Errorf("got %q", answer.Fields)
	}
	f.refuses(commit, wire.SystemError, "no undecided transaction")
	f.holds(queue, "late")
}

func resume(r record.Record) client.Request {
	return request(resumeTransaction, "", "msgId", string(record.AppendOffsetID(nil, r.StoreHost(), r.LogOffset())))
}

func TestATransactionThatWasGivenUpIsResumedWhateverItsProperties(t *testing.T) {
	f := newCheckedFixture(t, checkLimit)
	const others = len("TRAN_MSG=true PGROUP=p UNIQ_KEY=k v= CLUSTER=DefaultCluster ")
	value := strings.Repeat("v", record.MaxPropertiesSize-others)
	half := f.runOutOfChecks("full", "UNIQ_KEY=k v="+value)
	givenUp := f.await(givenUpQueue, 1)[0]
	if topic := givenUp.Properties().Get("REAL_TOPIC"); string(topic) != "t" {
		t.Errorf("its topic is %q", topic)
	}
	f.do(resume(givenUp))
	f.do(resume(givenUp))
	f.restart()
	if asked := f.producer("c", "p").nextCheck(); fmt.Sprint(asked.LogOffset()) != handleOf(half) || string(asked.Topic()) != "t" {
		t.Errorf("the check is of %d in %s", asked.LogOffset(), asked.Topic())
	}
	f.do(verdict(half, record.FlagCommitted))
	got := f.await(queue, 1)
	if len(got) != 1 || string(got[0].Properties().Get("v")) != value || got[0].Properties().Get("REAL_TOPIC") != nil {
		t.Errorf("got %d messages, the first with %.100q", len(got), got[0].Properties())
	}
	f.refuses(resume(got[0]), wire.SystemError, "no message of "+topics.Undecided)
}

func TestTheSenderIsAskedWhileItIsThere(t *testing.T) {
	const halves = 20
	for _, story := range []string{"stays", "has sent no heartbeat", "reconnects", "reconnects after a late heartbeat", "meets a restart"} {
		t.Run(story, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, store.Options{})
			// The other producer is asked only once the sender has been missing for two intervals.
			f.config.Transactions = transactions.Config{Interval: 10 * time.Second, MaxChecks: checkLimit}
			f.restart()
			other, sender := f.producer("other", "p"), f.producer("", "")
			beat := request(wire.Heartbeat, `{"clientID":"sender","producerDataSet":[{"groupName":"p"}]}`)
			if !strings.Contains(story, "heartbeat") {
				sender.do(beat)
			}
			for range halves {
				sender.sendWith(queue, "open", "TRAN_MSG=true PGROUP=p CHECK_IMMUNITY_TIME_IN_SECONDS=1")
			}
			switch story {
			case "reconnects", "reconnects after a late heartbeat":
				sender.do(beat)
				sender.Close()
				sender = f.producer("sender", "p")
			case "meets a restart":
				f.restart()
				other, sender = f.producer("other", "p"), f.producer("sender", "p")
			}
			harness.Eventually(t, "all are checked", func() bool { return len(sender.Notices)+len(other.Notices) >= halves })
			if len(other.Notices) > 0 {
				t.Errorf("%d checks went to the other producer", len(other.Notices))
			}
		})
	}
}

func TestAnotherProducerIsAskedOnceTheSenderHasLeft(t *testing.T) {
	for _, leave := range []client.Request{
		request(wire.UnregisterClient, "", "producerGroup", "p"),
		request(wire.Heartbeat, `{"clientID":"sender","producerDataSet":[{"groupName":"q"}]}`),
	} {
		f := newCheckedFixture(t, 1000)
		other, sender := f.producer("other", "p"), f.producer("", "")
		sender.sendWith(queue, "orphan", "TRAN_MSG=true PGROUP=p")
		sender.do(leave)
		other.nextCheck()
	}
}

func TestOnlyItsProducerCommitsLateAndOnlyAnAdminResumes(t *testing.T) {
	f := newFixture(t, store.Options{}, withACL, func(f *fixture) {
		f.config.Transactions = transactions.Config{Interval: 20 * time.Millisecond, MaxChecks: 1}
	})
	commit := verdict(f.runOutOfChecks("late", ""), record.FlagCommitted)
	for _, name := range []string{"other", "clerk"} {
		for _, r := range []client.Request{commit, resume(f.await(givenUpQueue, 1)[0]), request(listTransactions, "")} {
			f.as(user(t, name)).refuses(r, wire.NoPermission, "needs")
		}
	}
	f.as(user(t, "writer")).do(commit)
	f.holds(queue, "late")
}

func TestARollbackIsFinalAfterTheChecksHaveRunOut(t *testing.T) {
	for _, resumedFirst := range []bool{false, true} {
		f := newCheckedFixture(t, checkLimit)
		half := f.runOutOfChecks("undone", "UNIQ_KEY=k")
		givenUp := f.await(givenUpQueue, 1)[0]
		if resumedFirst {
			f.do(resume(givenUp))
		}
		f.do(verdict(half, record.FlagRolledBack))
		f.restart()
		f.refuses(verdict(half, record.FlagCommitted), wire.SystemError, "no undecided transaction")
		if answer := f.do(resume(givenUp)); !answer.Is("decided", "true") {
			t.Errorf("got %q", answer.Fields)
		}
		f.holds(queue, "")
	}
}

func TestARepeatOfATransactionThatWasGivenUpIsThatTransaction(t *testing.T) {
	f := newCheckedFixture(t, checkLimit)
	f.config.DedupWindow = time.Hour
	f.restart()
	const same = "TRAN_MSG=true PGROUP=p UNIQ_KEY=k"
	half := f.runOutOfChecks("once", "UNIQ_KEY=k")
	if again := f.sendWith(queue, "once", same); handleOf(again) != handleOf(half) {
		t.Errorf("the repeat has the id %s, and the first %s", again.ID, half.ID)
	}
	f.do(verdict(half, record.FlagRolledBack))
	if again := f.sendWith(queue, "once", same); handleOf(again) == handleOf(half) {
		t.Error("a send after the rollback counts as a repeat")
	}
}

func TestATransactionThatWasGivenUpCanBeSentOnByHand(t *testing.T) {
	f := newCheckedFixture(t, checkLimit)
	f.runOutOfChecks("saved", "")
	// Stock clients have a lower version than uringmq's own.
	socket, frame := f.socket(), givenUpQueue.PullRequest(0, 1, "*", 0).Encode(nil)
	_, err := socket.Write(bytes.Replace(frame, []byte(`"version":479`), []byte(`"version":317`), 1))
	must(t, err)
	var answer wire.Command
	must(t, wire.NewReader(socket).Read(&answer))
	consumed, _, err := record.Parse(answer.Body)
	must(t, err)
	f.do(with(queue.SendRequest(consumed.Properties(), consumed.Body()), "a", "p", "f", "4"))
	f.holds(queue, "saved")
}

func TestAnApplicationsOwnPropertiesAreNoSignOfAnEarlierDelivery(t *testing.T) {
	f := newFixture(t, store.Options{})
	half := f.sendWith(queue, "held", "TRAN_MSG=true PGROUP=p CLUSTER=eu PRODUCER_CLIENT_ID=mine FORWARD_TIMES=7")
	f.holds(queue, "")
	f.do(verdict(half, record.FlagCommitted))
	if p := f.await(queue, 1)[0].Properties(); string(p.Get("PRODUCER_CLIENT_ID")) != "mine" || string(p.Get("FORWARD_TIMES")) != "7" {
		t.Errorf("got %q", p)
	}
}
