package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// properties reads "name=value name=value".
func properties(text string) record.Properties {
	return record.Properties(strings.NewReplacer("=", "\x01", " ", "\x02").Replace(text))
}

func (f *fixture) sendWith(q client.Queue, body, text string) client.Sent {
	f.t.Helper()
	sent, err := f.Send(f.t.Context(), q, properties(text), []byte(body))
	must(f.t, err)
	return sent
}

func handleOf(sent client.Sent) string {
	n, _ := strconv.ParseInt(sent.ID[16:], 16, 64)
	return strconv.FormatInt(n, 10)
}

// await returns the queue's messages once it has as many as count.
func (f *fixture) await(q client.Queue, count int) []record.Record {
	f.t.Helper()
	var pulled client.Pulled
	harness.Eventually(f.t, fmt.Sprint(q, " has ", count, " messages"), func() bool {
		pulled, _ = f.Pull(f.t.Context(), q.PullRequest(0, 100, "*", 0)) // the topic may be yet to come
		return len(pulled.Records) >= count
	})
	return pulled.Records
}

func (f *fixture) holds(q client.Queue, want string) {
	f.t.Helper()
	if got := bodies(f.pull(q.PullRequest(0, 100, "*", 0)).Records); got != want {
		f.t.Errorf("%v holds %q, want %q", q, got, want)
	}
}

func TestTimersEnterInTheirOwnOrderAndNeverEarly(t *testing.T) {
	f := newFixture(t, store.Options{})
	due := time.Now().Add(500 * time.Millisecond).UnixMilli()
	far := f.sendWith(queue, "far", "TIMER_DELAY_SEC=31000000")
	f.sendWith(queue, "last", fmt.Sprint("TIMER_DELIVER_MS=", due+1))
	f.sendWith(queue, "first", fmt.Sprint("KEYS=k TIMER_DELIVER_MS=", due))
	f.restart()
	f.sendWith(client.Queue{Topic: "t", ID: 1}, "past", "TIMER_DELIVER_MS=5")
	f.holds(client.Queue{Topic: "t", ID: 1}, "past")
	got := f.await(queue, 2)
	// On a machine so slow that they were due when they were sent, they were no timers.
	if got[1].Settles() != 0 && bodies(got) != "first last" || got[0].StoreTime() < due {
		t.Errorf("got %q, the first at %d for %d", bodies(got), got[0].StoreTime(), due)
	}
	found, _ := record.ParseAll(f.do(request(wire.QueryMessage, "", "topic", "t", "key", "k")).Body)
	viewed, _ := record.ParseAll(f.do(request(wire.ViewMessageByID, "", "offset", handleOf(far))).Body)
	if bodies(found) != "first" || bodies(viewed) != "far" {
		t.Errorf("found %q by key, and %q by id", bodies(found), bodies(viewed))
	}
	f.refuses(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(far)), wire.SystemError, "no message starts")
	f.restart()
	f.holds(queue, bodies(got))
}

func TestHeldMessagesOutliveRetentionUpToALimit(t *testing.T) {
	f := newFixture(t, store.Options{SegmentSize: 64 << 10, RetentionSize: 6 * 64 << 10})
	half, filler := f.sendWith(queue, "half", "TRAN_MSG=true PGROUP=p"), strings.Repeat("x", 10_000)
	for range 6 {
		f.sendWith(queue, filler, "TIMER_DELAY_SEC=3600")
	}
	f.refuses(queue.SendRequest(properties("TIMER_DELAY_SEC=3600"), []byte(filler)), wire.Unavailable, "may take 64 KiB")
	other := client.Queue{Topic: "t", ID: 1}
	for range 100 {
		f.sendWith(other, filler, "")
	}
	if f.offset(other.Request(wire.GetMinOffset)) == 0 {
		t.Fatal("nothing has expired")
	}
	f.restart()
	f.do(verdict(half, record.FlagCommitted))
	f.holds(queue, "half")
}

func verdict(half client.Sent, outcome int) client.Request {
	return request(wire.EndTransaction, "", "producerGroup", "p", "commitLogOffset", handleOf(half), "commitOrRollback", strconv.Itoa(outcome))
}

func TestATransactionIsSettledOnce(t *testing.T) {
	for _, mode := range flush.Modes {
		f := newFixture(t, store.Options{Flush: mode})
		undone, later := f.sendWith(queue, "undone", "TRAN_MSG=true PGROUP=p"), f.sendWith(queue, "later", "TRAN_MSG=true PGROUP=p")
		kept := f.sendWith(queue, "kept", "TRAN_MSG=true PGROUP=p UNIQ_KEY=k")
		f.refuses(with(verdict(kept, record.FlagCommitted), "producerGroup", "other"), wire.SystemError, "another producer group")
		f.refuses(with(verdict(kept, record.FlagCommitted), "msgId", "other"), wire.SystemError, "or message id")
		f.refuses(verdict(kept, 4), wire.BadParameter, "must be 8, 12 or 0")
		f.do(verdict(later, 0))
		f.holds(queue, "")
		f.do(with(verdict(kept, record.FlagCommitted), "msgId", "k"))
		f.do(verdict(undone, record.FlagRolledBack))
		for range 2 {
			f.refuses(verdict(kept, record.FlagCommitted), wire.SystemError, "no undecided transaction")
			f.refuses(verdict(undone, record.FlagCommitted), wire.SystemError, "no undecided transaction")
			f.restart()
		}
		f.do(verdict(later, record.FlagCommitted))
		if got := f.await(queue, 2); bodies(got) != "kept later" || got[0].SysFlag() != record.FlagCommitted || fmt.Sprint(got[0].Settles()) != handleOf(kept) {
			t.Errorf("got %q", got)
		}
	}
}

func TestProducersAreAskedUntilTheChecksRunOut(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.config.Transactions = transactions.Config{Interval: 20 * time.Millisecond, MaxChecks: 3}
	f.restart()
	f.do(request(wire.Heartbeat, `{"clientID":"c","producerDataSet":[{"groupName":"p"}]}`))
	f.sendWith(queue, "immune", "TRAN_MSG=true PGROUP=p CHECK_IMMUNITY_TIME_IN_SECONDS=3600")
	half := f.sendWith(queue, "silent", "TRAN_MSG=true PGROUP=p UNIQ_KEY=k")
	for check := 1; check <= 3; check++ {
		question := <-f.Notices
		asked, _ := record.ParseAll(question.Body)
		if question.Code != wire.CheckTransaction || string(question.Field("commitLogOffset")) != handleOf(half) || string(question.Field("transactionId")) != "k" ||
			bodies(asked) != "silent" || string(asked[0].Properties().Get("TRANSACTION_CHECK_TIMES")) != strconv.Itoa(check) {
			t.Fatalf("check %d is %+v", check, question)
		}
	}
	if got := f.await(client.Queue{Topic: topics.Undecided}, 1); bodies(got) != "silent" || string(got[0].Properties().Get("REAL_TOPIC")) != "t" || len(f.Notices) > 0 {
		t.Errorf("got %q, and %d more checks", got, len(f.Notices))
	}
	f.holds(queue, "")
}

func TestAFailedMessageIsRetriedAndThenADeadLetter(t *testing.T) {
	f := newFixture(t, store.Options{})
	var err error
	f.config.DelayLevels, err = timers.ParseLevels("1h 1h 30ms 60ms")
	must(t, err)
	f.restart()
	retry, dead := client.Queue{Topic: "%RETRY%g"}, client.Queue{Topic: "%DLQ%g"}
	sent := f.sendWith(queue, "poison", "UNIQ_KEY=k TRAN_MSG=false")
	failed := f.await(queue, 1)[0]
	for attempt, wait := range []int64{30, 60, 0} {
		began := time.Now().UnixMilli()
		f.do(request(wire.SendMessageBack, "", "group", "g", "offset", fmt.Sprint(failed.LogOffset()), "delayLevel", "0", "maxReconsumeTimes", "2"))
		if wait > 0 {
			failed = f.await(retry, attempt+1)[attempt]
		} else {
			failed = f.pull(dead.PullRequest(0, 1, "*", 0)).Records[0]
		}
		if p := failed.Properties(); failed.StoreTime() < began+wait || int(failed.Reconsumed()) != attempt+1 ||
			string(p.Get("RETRY_TOPIC")) != "t" || string(p.Get("ORIGIN_MESSAGE_ID")) != sent.ID || string(p.Get("UNIQ_KEY")) != "k" {
			t.Errorf("attempt %d gave %q", attempt, failed)
		}
	}

	// Consumers also send retries themselves.
	f.do(with(retry.SendRequest(properties("TRAN_MSG=true"), []byte("again")), "j", "2", "l", "2"))
	f.do(with(retry.SendRequest(properties("DELAY=1"), []byte("spent")), "j", "3", "l", "2"))
	f.do(request(wire.LockQueues, `{"consumerGroup":"g","clientId":"c","mqSet":[{"brokerName":"broker-a","queueId":0,"topic":"t"}]}`))
	f.do(with(retry.SendRequest(nil, []byte("orderly")), "j", "2", "l", "2"))
	f.sendWith(retry, "redriven", "")
	f.holds(retry, "poison poison again redriven")
	f.holds(dead, "poison spent orderly")
}

func TestTheGoClientHearsNothingOfASendBackThatFailed(t *testing.T) {
	f := newFixture(t, store.Options{})
	socket := f.socket()
	_, err := socket.Write(bytes.Replace(request(wire.SendMessageBack, "", "group", "g", "offset", "1").Encode(nil), []byte(`"version":479`), []byte(`"version":317`), 1))
	must(t, errors.Join(err, socket.CloseWrite()))
	if answer, err := io.ReadAll(socket); len(answer) > 0 || err != nil {
		t.Errorf("got %q, %v", answer, err)
	}
}

func TestAFullDiskUsesUpNoChecks(t *testing.T) {
	device := simdisk.New(1)
	f := newFixture(t, store.Options{Disk: device.Boot().Disk(), SegmentSize: 64 << 10})
	f.config.Transactions = transactions.Config{Interval: 20 * time.Millisecond, MaxChecks: 1}
	f.Close()
	must(t, f.stop())
	f.config.Store.Disk = device.Boot().Disk()
	f.start()
	f.do(request(wire.Heartbeat, `{"clientID":"c","producerDataSet":[{"groupName":"p"}]}`))
	half := f.sendWith(queue, strings.Repeat("h", 2000), "TRAN_MSG=true PGROUP=p CHECK_IMMUNITY_TIME_IN_SECONDS=1")
	device.SetFaults(simdisk.Faults{Full: true})
	harness.Eventually(t, "the disk is full", func() bool {
		_, err := f.Send(t.Context(), client.Queue{Topic: "t", ID: 1}, nil, make([]byte, 1500))
		return client.HasCode(err, wire.Unavailable)
	})
	for range 3 {
		<-f.Notices
		f.refuses(verdict(half, record.FlagCommitted), wire.Unavailable, "disk is full")
	}
}

func TestSegmentsTooSmallForAHeldMessageAreRefused(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.sendWith(queue, strings.Repeat("x", 100_000), "DELAY=18")
	must(t, f.stop())
	if _, err := store.Open(f.config.Dir, store.Options{SegmentSize: 128 << 10}); err == nil || !strings.Contains(err.Error(), "need a segment size of 216 KiB") {
		t.Errorf("got %v", err)
	}
}
