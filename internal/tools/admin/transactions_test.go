package admin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

func (b *testBroker) sendHalf(group, body string) client.Sent {
	sent, err := b.Send(b.t.Context(), client.Queue{Topic: "t"}, []byte("TRAN_MSG\x01true\x02PGROUP\x01"+group), []byte(body))
	must(b.t, err)
	return sent
}

func TestAnOperatorSettlesUndecidedTransactions(t *testing.T) {
	f := newFixture(t)
	run := func(s Selection, outcome int) (rows []Message) {
		must(t, f.open().Undecided(t.Context(), s, outcome, into(&rows)))
		return rows
	}
	kept := f.a.sendHalf("p", "kept")
	f.b.sendHalf("p", "dropped")
	const pages = 300
	for range pages {
		f.a.sendHalf("q", "other")
	}
	expect(t, run(Selection{Group: "p"}, 0), showMessage, "a kept", "b dropped")
	expect(t, run(Selection{SentBefore: time.Now().Add(-time.Hour)}, record.FlagRolledBack), showMessage)
	expect(t, run(Selection{ID: kept.ID}, record.FlagCommitted), showMessage, "a kept")
	expect(t, run(Selection{Group: "p"}, record.FlagRolledBack), showMessage, "b dropped")
	expect(t, f.a.stored("t"), showBody, "kept")
	expect(t, f.b.stored("t"), showBody)
	if left := run(Selection{}, 0); len(left) != pages {
		t.Errorf("%d are left", len(left))
	}
}

func TestADeadLetterWithFullPropertiesAndNoBodyIsRedriven(t *testing.T) {
	f := newFixture(t)
	value := strings.Repeat("v", record.MaxPropertiesSize-2)
	entry := append([]byte{0, 0, 0x80, 0x15, 20: 0x7F, 0xFF}, "v\x01"+value...)
	f.a.do(with(client.Queue{Topic: "t"}.SendRequest(nil, entry), client.Fields{"m": "true"}))
	f.a.do(request(wire.SendMessageBack, client.Fields{"group": "g", "offset": fmt.Sprint(f.a.stored("t")[0].LogOffset()), "delayLevel": "-1"}))
	must(t, f.open().Redrive(t.Context(), "g", into(new([]Message))))
	if p := f.a.stored(retryTopic)[0].Properties(); string(p.Get("v")) != value || string(p.Get("RETRY_TOPIC")) != "t" {
		t.Errorf("got %d bytes of properties, from topic %q", len(p), p.Get("RETRY_TOPIC"))
	}
}
