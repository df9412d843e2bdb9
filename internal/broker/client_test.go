package broker_test

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

var (
	storeHost = netip.MustParseAddrPort("127.0.0.1:10911")

	queue       = queueOf("t")
	retryQueue  = queueOf("%RETRY%g")
	deadLetters = queueOf("%DLQ%g")
)

func queueOf(topic string) broker.QueueName { return broker.QueueName{Topic: topic} }

func queueAt(id int64) broker.QueueName { return broker.QueueName{Topic: "t", ID: id} }

func in(group string, q broker.QueueName) *broker.GroupQueue {
	return &broker.GroupQueue{Group: group, Topic: []byte(q.Topic), QueueID: q.ID}
}

// A client stands in for a front end's connection. It implements broker.Client.
type client struct {
	f       *fixture
	session *broker.Session
	user    *auth.Principal
	address netip.AddrPort
	close   func()

	requests, notices atomic.Int64
	checks            chan record.Record
	resets            [][]broker.QueueOffset
}

func (f *fixture) connect() *client {
	c := &client{f: f, user: auth.Root, address: netip.AddrPortFrom(storeHost.Addr(), uint16(40000+len(f.clients))), checks: make(chan record.Record, 256)}
	c.session = f.broker.Connect(c)
	c.close = sync.OnceFunc(c.session.Close)
	f.clients = append(f.clients, c)
	return c
}

func (c *client) Address() netip.AddrPort { return c.address }
func (c *client) Activity() int64         { return c.requests.Load() }
func (c *client) GroupChanged(string)     { c.notices.Add(1) }

func (c *client) CheckTransaction(half record.Record) bool {
	select {
	case c.checks <- bytes.Clone(half):
		return true
	default:
		return false
	}
}

func (c *client) ResetOffsets(_ groups.Library, _ *broker.ResetRequest, to []broker.QueueOffset) error {
	c.resets = append(c.resets, to)
	return nil
}

// begin counts a request, and returns its context.
func (c *client) begin() context.Context {
	c.requests.Add(1)
	ctx, cancel := context.WithTimeout(context.Background(), c.f.config.StoreTimeout)
	c.f.t.Cleanup(cancel)
	return ctx
}

func (c *client) acknowledged(receipt broker.Receipt, err error) error {
	if err != nil {
		return err
	}
	return c.f.broker.Await(c.begin(), receipt)
}

func readBuffers(use func(*store.Records) error) error {
	var records store.Records
	defer records.Release()
	return use(&records)
}

func clones(records *store.Records) (list []record.Record) {
	for _, r := range records.List {
		list = append(list, bytes.Clone(r))
	}
	return list
}

func bodies(records []record.Record) string {
	var all []string
	for _, r := range records {
		all = append(all, string(r.Body()))
	}
	return strings.Join(all, " ")
}

// properties reads "name=value name=value".
func properties(text string) record.Properties {
	return record.Properties(strings.NewReplacer("=", "\x01", " ", "\x02").Replace(text))
}

func entry(body, text string) record.Message {
	return record.Message{Body: []byte(body), Properties: properties(text)}
}

func single(q broker.QueueName, m record.Message) broker.SendRequest {
	return broker.SendRequest{Topic: []byte(q.Topic), QueueID: q.ID, Messages: []record.Message{m}, NewTopicQueues: 4, MaxRetries: -1}
}

func message(q broker.QueueName, body, text string) broker.SendRequest {
	return single(q, entry(body, text))
}

func batch(q broker.QueueName, messages ...record.Message) broker.SendRequest {
	r := single(q, record.Message{})
	r.Messages = messages
	for _, m := range messages {
		r.BatchSize += m.Size(q.Topic)
	}
	return r
}

// sent is what a producer hears of a request's first message.
type sent struct {
	queueID                int
	queueOffset, logOffset int64
}

func (c *client) trySend(r broker.SendRequest) (sent, error) {
	r.Messages = slices.Clone(r.Messages)
	for i := range r.Messages {
		r.Messages[i].BornHost, r.Messages[i].StoreHost = c.address, storeHost
	}
	s, err := c.session.Producer.Send(c.begin(), c.user, &r)
	c.session.Producer.Flush()
	if err := c.acknowledged(s.Receipt, err); err != nil {
		return sent{}, err
	}
	return sent{s.QueueID, s.QueueOffset, s.IDs[0].LogOffset}, nil
}

func (c *client) submit(r broker.SendRequest) sent {
	c.f.t.Helper()
	s, err := c.trySend(r)
	must(c.f.t, err)
	return s
}

func (c *client) send(q broker.QueueName, body, text string) sent {
	c.f.t.Helper()
	return c.submit(message(q, body, text))
}

// sendEach sends each word to queue 0 of t.
func (c *client) sendEach(words string) {
	c.f.t.Helper()
	for body := range strings.FieldsSeq(words) {
		c.send(queue, body, "")
	}
}

func (c *client) sendMany(count int, body string) {
	c.f.t.Helper()
	c.sendEach(strings.Repeat(body+" ", count))
}

// pull is the fetch of a consumer that keeps its own offset, and sends no heartbeat.
func pull(group string, q broker.QueueName, from int64) broker.FetchRequest {
	return broker.FetchRequest{
		GroupQueue: *in(group, q), From: from, Limits: store.ReadLimits{Count: 100}, HasFilter: true, Filter: groups.Subscription{Expression: "*"},
	}
}

// memberPull is the fetch of a member of group g, whose heartbeat has the filter.
func memberPull(from int64) broker.FetchRequest {
	return broker.FetchRequest{GroupQueue: *in("g", queue), From: from, Limits: store.ReadLimits{Count: 32}, ChecksTags: true}
}

// pushPull is the fetch of a push consumer, which also commits and may wait.
func pushPull(from, consumed int64) broker.FetchRequest {
	r := waiting(memberPull(from))
	r.Commits, r.Consumed = true, consumed
	return r
}

func waiting(r broker.FetchRequest) broker.FetchRequest {
	r.MaxWait = time.Minute
	return r
}

type fetched struct {
	status         broker.FetchStatus
	next, min, max int64
	records        []record.Record
	err            error
}

func (r fetched) String() string {
	if r.err != nil {
		return r.err.Error()
	}
	names := map[broker.FetchStatus]string{
		broker.Found: "found", broker.NothingNew: "nothing new", broker.Again: "again", broker.OutOfRange: "out of range", broker.Redirected: "redirected",
	}
	return strings.TrimSpace(fmt.Sprintf("%s, next %d of %d %s", names[r.status], r.next, r.max, bodies(r.records)))
}

// startFetch has the broker admit a fetch, which then goes on in a goroutine of its own.
func (c *client) startFetch(r broker.FetchRequest) <-chan fetched {
	result, fetch := make(chan fetched, 1), new(broker.Fetch)
	if err := c.session.Consumer.Fetch(c.begin(), c.user, &r, fetch); err != nil {
		result <- fetched{err: err}
	} else {
		go func() { result <- complete(fetch) }()
	}
	return result
}

// An owner is a goroutine that waits for its fetch.
type owner chan struct{}

func (o owner) Wake() { o <- struct{}{} }

// complete reads as a front end does: without waiting where it can.
func complete(fetch *broker.Fetch) fetched {
	var out store.Records
	defer out.Release()
	for woken := make(owner, 1); ; <-woken {
		var err error
		status, ok := fetch.TryRead(&out)
		if !ok {
			status, err = fetch.Read(context.Background(), &out)
		}
		if status != broker.Waiting || err != nil {
			if fetch.IsParked() {
				fetch.Unpark()
			}
			return fetched{status, out.Next, out.Min, out.Max, clones(&out), err}
		}
		if !fetch.IsParked() {
			if _, err := fetch.Park(woken); err != nil {
				return fetched{err: err}
			}
		}
		out.Release()
		fetch.Watch()
	}
}

func (c *client) fetch(r broker.FetchRequest) fetched { return <-c.startFetch(r) }

// park returns once the fetch waits for messages.
func (c *client) park(r broker.FetchRequest) <-chan fetched {
	c.f.t.Helper()
	result := c.startFetch(r)
	synctest.Wait()
	if len(result) > 0 {
		c.f.t.Fatalf("the fetch did not wait: %v", <-result)
	}
	return result
}

func (f *fixture) expect(got fetched, want string) {
	f.t.Helper()
	if got.String() != want {
		f.t.Errorf("got %.200q, want %q", got, want)
	}
}

func (c *client) fetches(r broker.FetchRequest, want string) {
	c.f.t.Helper()
	c.f.expect(c.fetch(r), want)
}

func (c *client) isSentTo(r broker.FetchRequest, want int64) {
	c.f.t.Helper()
	if got := c.fetch(r); got.status != broker.Redirected && got.status != broker.OutOfRange || got.next != want {
		c.f.t.Errorf("got %.200q, and want to be sent to %d", got, want)
	}
}

// read returns a queue's first messages, or none if its topic is yet to come.
func (c *client) read(q broker.QueueName) []record.Record {
	c.f.t.Helper()
	got := c.fetch(pull("uringmq", q, 0))
	if got.err != nil && errs.KindOf(got.err) != errs.TopicNotFound {
		c.f.t.Fatal(got.err)
	}
	return got.records
}

// await returns a queue's messages once it has as many as count.
func (c *client) await(q broker.QueueName, count int) []record.Record {
	c.f.t.Helper()
	c.f.eventually(fmt.Sprint(q, " has ", count, " messages"), func() bool { return len(c.read(q)) >= count })
	return c.read(q)
}

func (c *client) holds(q broker.QueueName, want string) {
	c.f.t.Helper()
	if got := bodies(c.read(q)); got != want {
		c.f.t.Errorf("%v holds %.200q, want %q", q, got, want)
	}
}

// consuming declares a push consumer of topic t in group g.
func consuming(model, tags string) groups.Declaration {
	return groups.Declaration{
		Group: "g", Mode: groups.Mode{Type: "CONSUME_PASSIVELY", Model: model, FromWhere: "CONSUME_FROM_LAST_OFFSET"},
		Subscriptions: []groups.Subscription{{Topic: "t", Expression: tags, Type: "TAG"}},
	}
}

var clustering, broadcasting = consuming("CLUSTERING", "*"), consuming("BROADCASTING", "*")

func (c *client) join(clientID string, declared groups.Declaration) *client {
	c.f.t.Helper()
	must(c.f.t, c.session.Heartbeat(c.begin(), c.user, &broker.Heartbeat{ClientID: clientID, Consumers: []groups.Declaration{declared}}))
	return c
}

func (c *client) produce(clientID, group string) *client {
	c.f.t.Helper()
	must(c.f.t, c.session.Heartbeat(c.begin(), c.user, &broker.Heartbeat{ClientID: clientID, Producers: []string{group}}))
	return c
}

func (c *client) tryCommit(at *broker.GroupQueue, offset int64) error {
	return c.acknowledged(c.session.Consumer.Commit(c.begin(), c.user, at, offset))
}

// commit is for queue 0 of t.
func (c *client) commit(group string, offset int64) {
	c.f.t.Helper()
	must(c.f.t, c.tryCommit(in(group, queue), offset))
}

func (c *client) startOffset(at *broker.GroupQueue) (int64, error) {
	return c.session.Consumer.StartOffset(c.begin(), c.user, at, readBuffers)
}

func (c *client) startsAt(at *broker.GroupQueue, want int64) {
	c.f.t.Helper()
	if got, err := c.startOffset(at); got != want || err != nil {
		c.f.t.Errorf("group %s starts %s at %d (%v), want %d", at.Group, at.Topic, got, err, want)
	}
}

// standsAt is for queue 0 of t.
func (c *client) standsAt(group string, want int64) {
	c.f.t.Helper()
	c.startsAt(in(group, queue), want)
}

func (c *client) hasNoOffset(group string) {
	c.f.t.Helper()
	c.f.rejects(errorOf(c.f.broker.Groups.Committed(c.user, in(group, queue))), errs.OffsetNotFound, "no offset")
}
