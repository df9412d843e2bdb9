package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func TestTheLargestBodyTakesEveryPath(t *testing.T) {
	const size = 7 << 20
	noise := make([]byte, size)
	_, _ = rand.Read(noise) // It never fails.
	for name, c := range map[string]struct {
		options store.Options
		body    []byte
	}{
		"plain":      {store.Options{}, noise},
		"compressed": {store.Options{Compression: "zstd"}, hex.AppendEncode(nil, noise[:size/2])},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newRetryFixture(t, c.options)
			f.config.MaxMessageSize, f.config.Memory = size, 128<<20
			f.restart()
			f.rejects(queue.SendRequest(nil, make([]byte, size+1)), wire.IllegalMessage, "limit of 7340032")

			body, labels := string(c.body), "KEYS=k v="+strings.Repeat("v", 32_000)
			sent := f.sendWith(queue, body, labels)
			f.sendWith(client.Queue{Topic: "t", ID: 1}, body, labels+" TIMER_DELAY_MS=1")
			half := f.sendWith(client.Queue{Topic: "t", ID: 2}, body, labels+" TRAN_MSG=true PGROUP=p")
			entry := batchEntry(0, body[:size/2-22], "")
			f.do(with(batchRequest(bytes.Repeat(entry, 2)), "e", "3"))
			f.become(node.AsyncMaster, nil)
			f.do(verdict(half, record.FlagCommitted))
			f.failEveryWay("g", f.await(queue, 1)[0])

			for _, lookUp := range []client.Request{
				request(wire.QueryMessage, "", "topic", "t", "key", "k"),
				request(wire.ViewMessageByID, "", "offset", handleOf(sent)),
			} {
				if found, _, err := record.Parse(f.do(lookUp).Body); err != nil || !bytes.Equal(found.Body(), c.body) {
					t.Errorf("request %d does not give the body (%v)", lookUp.Code, err)
				}
			}

			slave := newSlave(f, c.options) // It has the default limit.
			f.awaitSlave()
			slave.redial()
			for _, n := range []*fixture{f, slave} {
				for id := range 3 {
					if got := n.await(client.Queue{Topic: "t", ID: id}, 1)[0].Body(); !bytes.Equal(got, c.body) {
						t.Errorf("queue %d has another body, of %d bytes", id, len(got))
					}
				}
				second := n.pull(client.Queue{Topic: "t", ID: 3}.PullRequest(1, 1, "*", 0)).Records
				if bodies(second) != body[:size/2-22] {
					t.Error("the batch's second message has another body")
				}
			}
		})
	}
}
