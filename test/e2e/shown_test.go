package e2e

import (
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func TestNamesThatToolsPrintHaveNoControlCharacters(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	for _, body := range []string{
		`{"clientID":"a\u001b[2J","producerDataSet":[{"groupName":"p"}]}`,
		`{"clientID":"a","producerDataSet":[{"groupName":"p\u009b"}]}`,
	} {
		f.refuses(request(wire.Heartbeat, body), wire.BadParameter, "control characters")
	}
	f.do(request(wire.Heartbeat, `{"clientID":"主机@1","producerDataSet":[{"groupName":"订单"}]}`))
}
