package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/admin"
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
		pulled, _ = f.Pull(f.t.Context(), q.PullRequest(0, 100, "*", 0)) // The topic may be yet to come.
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

func verdict(half client.Sent, outcome int) client.Request {
	return request(wire.EndTransaction, "", "producerGroup", "p", "commitLogOffset", handleOf(half), "commitOrRollback", strconv.Itoa(outcome))
}

// forward sends a delivered message on, with more properties.
func forward(r record.Record, to client.Queue, more string) client.Request {
	return to.SendRequest(slices.Concat(r.Properties(), properties(" "+more)), r.Body())
}

func (f *fixture) lacks(r record.Record, names ...string) {
	f.t.Helper()
	for _, name := range names {
		if r.Properties().Get(name) != nil {
			f.t.Errorf("%s is still in %q", name, r.Properties())
		}
	}
}

// seed stores records as an earlier release left them, with no broker in between.
func (f *fixture) seed(fill func(*store.Store)) {
	f.Close()
	must(f.t, f.stop())
	s, err := store.Open(f.config.Dir, f.config.Store)
	must(f.t, err)
	fill(s)
	must(f.t, s.Close())
	f.start()
}

func firstQueue(s *store.Store, topic string) *store.Queue {
	all := s.Topics()
	return all[slices.IndexFunc(all, func(t *store.Topic) bool { return t.Name() == topic })].Queues()[0]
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

func (f *fixture) sendMany(count int, body string) {
	for range count {
		f.send("", body)
	}
}

func (f *fixture) isSentTo(pull client.Request, want int64) {
	f.t.Helper()
	if got := f.pull(pull); got.Code != wire.OffsetMoved || got.Next != want {
		f.t.Errorf("got %q, and want to be sent to %d", outcome(got), want)
	}
}

func (f *fixture) lags() (rows []admin.TopicLag) {
	cluster, err := admin.Open(f.t.Context(), f.id, f.at.Namesrv.String(), func(text string) { f.t.Error(text) })
	must(f.t, err)
	defer cluster.Close()
	must(f.t, cluster.TopicLags(f.t.Context(), "", func(row admin.TopicLag) error {
		rows = append(rows, row)
		return nil
	}))
	return rows
}

func (f *fixture) pulls(request client.Request, want string) {
	f.t.Helper()
	if got := outcome(f.pull(request)); got != want {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

func (f *fixture) standsAt(group string, want int64) {
	f.t.Helper()
	if got := f.offset(position(group)); got != want {
		f.t.Errorf("group %s is at %d, want %d", group, got, want)
	}
}

func outcome(p client.Pulled) string {
	return fmt.Sprintf("%d next %d of %d: %s", p.Code, p.Next, p.Max, bodies(p.Records))
}

func position(group string) client.Request {
	return with(queue.Request(wire.QueryConsumerOffset), "consumerGroup", group)
}

func commit(group string, offset int) client.Request {
	return with(queue.Request(wire.UpdateConsumerOffset), "consumerGroup", group, "commitOffset", strconv.Itoa(offset))
}
