package e2e

import (
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func TestChecksReachTheProxyWhereItListens(t *testing.T) {
	f := newCheckedFixture(t, 1000)
	listening, sending := f.producer("rmq-proxy-producer-client", "p"), f.producer("", "")
	sending.sendWith(queue, "open", "TRAN_MSG=true PGROUP=p")
	if got := string(listening.nextCheck().Body()); got != "open" || len(sending.Notices) > 0 {
		t.Errorf("got %q, and %d checks went to the connection that drops them", got, len(sending.Notices))
	}
	listening.do(request(wire.UnregisterClient, "", "producerGroup", "p"))
	sending.nextCheck()
}
