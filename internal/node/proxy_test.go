package node_test

import (
	"testing"

	"github.com/uringmq/uringmq/internal/remoting"
)

func TestChecksReachTheProxyWhereItListens(t *testing.T) {
	f := newCheckedFixture(t, 1000)
	listening, sending := f.producer("rmq-proxy-producer-client", "p"), f.producer("", "")
	sending.sendWith(queue, "open", "TRAN_MSG=true PGROUP=p")
	if got := string(listening.nextCheck().Body()); got != "open" || len(sending.Notices) > 0 {
		t.Errorf("got %q, and %d checks went to the connection that drops them", got, len(sending.Notices))
	}
	listening.do(request(remoting.UnregisterClient, "", "producerGroup", "p"))
	sending.nextCheck()
}
