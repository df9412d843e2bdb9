//go:build system && !race

package grpcclients

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
)

type topicType string

const (
	normal        topicType = "NORMAL"
	fifo          topicType = "FIFO"
	delay         topicType = "DELAY"
	transactional topicType = "TRANSACTION"
)

// Every group allows this many attempts, with at least backoff between them.
const (
	maxAttempts = 3
	backoff     = time.Second
)

func (d *deployment) dial(t *testing.T, address string) *client.Conn {
	conn, err := client.DialAs(t.Context(), d.root, address)
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// adminTurn keeps a hundred flows from asking at once, which makes requests to Apache's broker time out.
var adminTurn sync.Mutex

func (d *deployment) tellMasters(t *testing.T, r client.Request) {
	adminTurn.Lock()
	defer adminTurn.Unlock()
	for _, master := range d.masters {
		_, err := d.dial(t, master).Do(t.Context(), r)
		must(t, err)
	}
}

// createTopic gives each master that many queues, and waits for the route.
func (d *deployment) createTopic(t *testing.T, name string, kind topicType, queues int) {
	d.tellMasters(t, client.Request{Header: wire.Header{Code: wire.CreateTopic}, Fields: client.Fields{
		"topic": name, "defaultTopic": wire.AutoCreateTopic, "readQueueNums": strconv.Itoa(queues), "writeQueueNums": strconv.Itoa(queues),
		"perm": "6", "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false", "attributes": "+message.type=" + string(kind),
	}})
	namesrv := d.dial(t, d.namesrv)
	harness.Eventually(t, name+" has a route", func() bool {
		brokers, err := namesrv.Route(t.Context(), name)
		return err == nil && len(brokers) == len(d.masters)
	})
}

// create makes the flow's topic and its group.
func (a *app) create(kind topicType, queues int) {
	a.servers.createTopic(a.T, a.Topic, kind, queues)
	a.createGroup(kind == fifo)
}

func (a *app) createGroup(ordered bool) {
	policy := fmt.Sprintf(`{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[%d]}}`, backoff.Milliseconds())
	// Ours gets the kind of policy that the client does not follow, and must convert it. Apache's must get the other.
	if *apache && a.driver.language == node || !*apache && a.driver.language == python {
		policy = fmt.Sprintf(`{"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":%d,"max":%[1]d,"multiplier":2}}`, backoff.Milliseconds())
	}
	a.servers.tellMasters(a.T, client.Request{Header: wire.Header{Code: wire.PutGroup}, Body: fmt.Appendf(nil,
		`{"groupName":%q,"consumeMessageOrderly":%t,"retryMaxTimes":%d,"groupRetryPolicy":%s}`, a.Group, ordered, maxAttempts-1, policy)})
}

// stored waits until the first queue of a topic holds something on a master, and returns the bodies.
func (a *app) stored(master, topic string) (bodies []string) {
	conn, pull := a.servers.dial(a.T, master), client.Queue{Topic: topic}.PullRequest(0, 32, "*", 0)
	a.await(topic+" holds a message", func() bool {
		pulled, _ := conn.Pull(a.ctx, pull) // fails until the topic exists
		for _, r := range pulled.Records {
			bodies = append(bodies, string(r.Body()))
		}
		return len(bodies) > 0
	})
	return bodies
}

func (a *app) deadLetters() []string { return a.stored(a.servers.masters[0], "%DLQ%"+a.Group) }
