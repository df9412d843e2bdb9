package admin

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const deadTopic, retryTopic = "%DLQ%g", "%RETRY%g"

func showBody(r record.Record) string { return string(r.Body()) }

func (f *fixture) expectDeadLetters(want ...string) {
	f.t.Helper()
	var letters []Message
	must(f.t, f.open().DeadLetters(f.t.Context(), "g", into(&letters)))
	expect(f.t, letters, showMessage, want...)
}

func TestRedriveSendsEachLetterOnceToItsGroupAlone(t *testing.T) {
	f := newFixture(t)
	f.expectDeadLetters()
	f.a.send(deadTopic, 0, "k", "one", "two")
	f.b.send(deadTopic, 0, "k", "three")
	f.expectDeadLetters("a one", "a two", "b three")
	expect(t, f.a.stored(retryTopic), showBody)

	// A letter that dies during the run is left for the next.
	must(t, f.open().Redrive(t.Context(), "g", func(m Message) error {
		f.b.send(deadTopic, 0, "k", *m.Body+" again")
		return nil
	}))
	expect(t, f.a.stored(retryTopic), showBody, "one", "two")
	expect(t, f.b.stored(retryTopic), showBody, "three")
	expect(t, f.a.stored("t"), showBody)
	f.expectDeadLetters("b one again", "b two again", "b three again")
}

func TestARedrivenMessageIsTheSameButFresh(t *testing.T) {
	f := newFixture(t)
	const kept = "RETRY_TOPIC\x01t\x02ORIGIN_MESSAGE_ID\x01AB\x02UNIQ_KEY\x01CD\x02TAGS\x01paid\x02mine\x01x\x02"
	const spent = "DELAY\x010\x02WAIT\x01false\x02TIMER_OUT_MS\x011\x02RECONSUME_TIME\x0117\x02REAL_TOPIC\x01%RETRY%g\x02"
	f.a.do(with(client.Queue{Topic: deadTopic}.SendRequest([]byte(spent+kept), []byte("packed")), client.Fields{"f": "769", "g": "1234", "h": "7", "j": "17"}))
	must(t, f.open().Redrive(t.Context(), "g", into(new([]Message))))
	r := f.a.stored(retryTopic)[0]
	if string(r.Properties()) != kept+"CLUSTER\x01DefaultCluster\x02" || string(r.Body()) != "packed" ||
		r.SysFlag() != 769 || r.BornTime() != 1234 || r.Flag() != 7 || r.Reconsumed() != 0 {
		t.Errorf("got %q", r)
	}
	if left := freshProperties([]byte("TRAN_MSG\x01true\x02PGROUP\x01p\x02TIMER_DELAY_SEC\x0160")); len(left) > 0 {
		t.Errorf("%q would act again", left)
	}
}

func TestRedriveLosesNothingWhicheverRequestFails(t *testing.T) {
	for code, want := range map[int][]string{
		wire.SendMessageV2:        {"one", "two", "three"},
		wire.ViewMessageByID:      {"one", "two", "two", "three"},
		wire.UpdateConsumerOffset: {"one", "two", "two", "three"},
	} {
		f := newFixture(t)
		f.a.send(deadTopic, 0, "k", "one", "two", "three")
		var seen atomic.Int32
		f.a.intercept(func(r client.Request) error {
			if r.Code == code && seen.Add(1) == 2 {
				return wire.Errorf(wire.FlushTimeout, "not durable")
			}
			return nil
		})
		var sent []Message
		if err := f.open().Redrive(t.Context(), "g", into(&sent)); err == nil || !strings.Contains(err.Error(), "offset 1 is still to be sent back") {
			t.Errorf("with request %d failing, got %v", code, err)
		}
		must(t, f.open().Redrive(t.Context(), "g", into(&sent)))
		expect(t, sent, showMessage, "a one", "a two", "a three")
		expect(t, f.a.stored(retryTopic), showBody, want...)
	}
}

func TestAnInterruptedRedriveFinishesTheLetterInHand(t *testing.T) {
	f := newFixture(t)
	f.a.send(deadTopic, 0, "k", "one", "two")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	f.a.intercept(func(r client.Request) error {
		if r.Code == wire.SendMessageV2 {
			interrupt()
		}
		return nil
	})
	if err := f.open().Redrive(ctx, "g", into(new([]Message))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	expect(t, f.a.stored(retryTopic), showBody, "one")
	f.expectDeadLetters("a two")
}

func TestRedriveNoticesALetterThatDiesOnArrival(t *testing.T) {
	f := newFixture(t)
	f.a.send(deadTopic, 0, "k", "one", "two")
	f.a.intercept(func(r client.Request) error {
		if r.Fields["b"] == retryTopic {
			r.Fields["b"] = deadTopic
		}
		return nil
	})
	var sent []Message
	if err := f.open().Redrive(t.Context(), "g", into(&sent)); err == nil || !strings.Contains(err.Error(), "orderly") || sent != nil {
		t.Errorf("sent %v, with %v", sent, err)
	}
	f.expectDeadLetters("a two", "a one")
}

func TestRedriveByKeyLeavesTheOthersAndIsNotRepeated(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ids := map[string]string{}
	for _, key := range []string{"one", "two", "three", "four", "five"} {
		ids[key] = f.a.send(deadTopic, 0, key, key).ID
	}
	f.b.send(deadTopic, 0, "two", "other two")
	redrive := func(key string, want ...string) {
		t.Helper()
		var sent []Message
		must(t, f.open().RedriveKey(t.Context(), "g", key, into(&sent)))
		expect(t, sent, showMessage, want...)
	}
	redrive("two", "a two", "b other two")
	redrive("two")
	redrive(ids["four"], "a four")
	f.expectDeadLetters("a one", "a three", "a five")

	// The bookmark passes the first letter, and the one after it that has been sent back.
	redrive("one", "a one")
	if left, err := countDeadLetters(t.Context(), f.open().brokers, "g"); left != 2 || err != nil {
		t.Errorf("%d letters are left (%v)", left, err)
	}

	// A copy that dies again is a new letter.
	again := f.a.stored(retryTopic)[1]
	_, err := f.a.Send(t.Context(), client.Queue{Topic: deadTopic}, again.Properties(), []byte("four again"))
	must(t, err)
	must(t, f.open().Redrive(t.Context(), "g", into(new([]Message))))
	expect(t, f.a.stored(retryTopic), showBody, "two", "four", "one", "three", "five", "four again")
	f.expectDeadLetters()
}

func TestRedriveLeavesNoBookmarkBeforeALetterThatIsSent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.a.send(deadTopic, 0, "one", "one")
	f.a.do(client.Queue{Topic: deadTopic}.SendRequest([]byte("KEYS\x01two\x02"), []byte("two"))) // It has no unique key.
	must(t, f.open().RedriveKey(t.Context(), "g", "two", into(new([]Message))))
	f.expectDeadLetters("a one")

	errEnough := errors.New("enough")
	c := f.open()
	if err := c.Redrive(t.Context(), "g", func(Message) error { return errEnough }); !errors.Is(err, errEnough) {
		t.Fatal(err)
	}
	bookmark, err := c.brokers[0].committed(t.Context(), redriveGroup, client.Queue{Topic: deadTopic})
	if err != nil || *bookmark != 2 {
		t.Errorf("the bookmark is at %d (%v)", *bookmark, err)
	}
	expect(t, f.a.stored(retryTopic), showBody, "two", "one")
}

func TestRedriveByKeyIsNotRepeatedOnABrokerThatKeepsNoMarks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.a.intercept(refuse(wire.MarkRedriven, wire.UnknownRequest))
	f.a.send(deadTopic, 0, "one", "one")
	f.a.send(deadTopic, 0, "two", "two")
	must(t, f.open().RedriveKey(t.Context(), "g", "two", into(new([]Message))))
	expect(t, f.warnings, strings.Clone)
	must(t, f.open().Redrive(t.Context(), "g", into(new([]Message))))
	expect(t, f.a.stored(retryTopic), showBody, "two", "one")
}
