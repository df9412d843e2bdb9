package node_test

import (
	"testing"

	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
)

func TestNamesThatToolsPrintHaveNoControlCharacters(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	for _, body := range []string{
		`{"clientID":"a\u001b[2J","producerDataSet":[{"groupName":"p"}]}`,
		`{"clientID":"a","producerDataSet":[{"groupName":"p\u009b"}]}`,
	} {
		f.refuses(request(remoting.Heartbeat, body), remoting.BadParameter, "control characters")
	}
	f.do(request(remoting.Heartbeat, `{"clientID":"主机@1","producerDataSet":[{"groupName":"订单"}]}`))
}
