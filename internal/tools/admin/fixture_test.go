package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

const anyPort = "127.0.0.1:0"

var must = harness.Must

// A fixture is the brokers a and b behind one name server. Both have the topic t, of two queues, and the group g.
type fixture struct {
	t        *testing.T
	a, b     *testBroker
	namesrv  string
	warnings []string
}

type testBroker struct {
	*client.Conn
	t     *testing.T
	name  string
	names *client.Conn
	// address is the one that the name server gives.
	address atomic.Pointer[string]
	// id is the one under which it is listed. A master's is 0.
	id atomic.Int64
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, a: startBroker(t, "a"), b: startBroker(t, "b")}
	f.namesrv = serve(t, f.answerAsNamesrv)
	return f
}

func (f *fixture) open() *Cluster {
	c, err := Open(f.t.Context(), nil, f.namesrv, func(warning string) { f.warnings = append(f.warnings, warning) })
	must(f.t, err)
	f.t.Cleanup(c.Close)
	return c
}

// answerAsNamesrv merges what the brokers' own name servers say, in one body that serves every request.
func (f *fixture) answerAsNamesrv(r client.Request) (*wire.Command, error) {
	var body struct {
		wire.Route
		Table map[string]wire.BrokerData `json:"brokerAddrTable"`
	}
	body.Table = map[string]wire.BrokerData{}
	for _, b := range []*testBroker{f.b, f.a} {
		body.Table[b.name] = wire.BrokerData{Cluster: node.DefaultCluster, Name: b.name, Addresses: map[int64]string{b.id.Load(): *b.address.Load()}}
		switch r.Code {
		case wire.GetRoute:
			if own, err := decode[wire.Route](b.names.Do(context.Background(), r)); err == nil {
				body.Brokers, body.Queues = append(body.Brokers, body.Table[b.name]), append(body.Queues, own.Queues...)
			}
		case wire.GetTopicList:
			return f.a.names.RoundTrip(context.Background(), r)
		}
	}
	if r.Code == wire.GetRoute && body.Brokers == nil {
		return nil, wire.Errorf(wire.NoTopic, "no route")
	}
	encoded, err := json.Marshal(body)
	return &wire.Command{Body: encoded}, err
}

func startBroker(t *testing.T, name string) *testBroker {
	config, ready, done := node.OnFreePorts(t.TempDir(), store.Options{SegmentSize: 1 << 20}), make(chan node.Addresses, 1), make(chan error, 1)
	config.BrokerName, config.Ready = name, func(at node.Addresses) { ready <- at }
	go func() { done <- node.Run(t.Context(), config) }()
	var at node.Addresses
	select {
	case at = <-ready:
		t.Cleanup(func() { must(t, <-done) })
	case err := <-done:
		t.Fatal(err)
	}
	b := &testBroker{Conn: dial(t, at.Broker.String()), t: t, name: name, names: dial(t, at.Namesrv.String())}
	b.address.Store(new(at.Broker.String()))
	must(t, b.CreateTopic(t.Context(), "t", 2))
	heartbeat := request(wire.Heartbeat, nil)
	heartbeat.Body = []byte(`{"clientID":"c","consumerDataSet":[{"groupName":"g","messageModel":"CLUSTERING","subscriptionDataSet":[{"topic":"t","subString":"*"}]}]}`)
	b.do(heartbeat)
	return b
}

func dial(t *testing.T, address string) *client.Conn {
	conn, err := client.Dial(t.Context(), address)
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func (b *testBroker) do(r client.Request) {
	b.t.Helper()
	_, err := b.Do(b.t.Context(), r)
	must(b.t, err)
}

func (b *testBroker) send(topic string, queue int, key string, bodies ...string) (last client.Sent) {
	for _, body := range bodies {
		var err error
		last, err = b.Send(b.t.Context(), client.Queue{Topic: topic, ID: queue}, record.AppendLabels(nil, "", []string{key}), []byte(body))
		must(b.t, err)
	}
	return last
}

func (b *testBroker) commit(queue int, offset int64) {
	b.do(with(client.Queue{Topic: "t", ID: queue}.Request(wire.UpdateConsumerOffset), client.Fields{"consumerGroup": "g", "commitOffset": fmt.Sprint(offset)}))
}

func (b *testBroker) stored(topic string) []record.Record {
	pulled, err := b.Pull(b.t.Context(), client.Queue{Topic: topic}.PullRequest(0, pullCount, "", 0))
	must(b.t, err)
	return pulled.Records
}

// intercept shows hook each request from the clusters opened after it. The hook may change one, or refuse it.
func (b *testBroker) intercept(hook func(client.Request) error) {
	b.address.Store(new(serve(b.t, func(r client.Request) (*wire.Command, error) {
		if err := hook(r); err != nil {
			return nil, err
		}
		return b.RoundTrip(context.Background(), r)
	})))
}

type answerer func(client.Request) (*wire.Command, error)

func serve(t *testing.T, answer answerer) (address string) {
	listener, err := net.Listen("tcp", anyPort)
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		server.Serve(t.Context(), listener.(*net.TCPListener), server.Options{Logger: slog.New(slog.DiscardHandler)}, func(conn *server.Conn) server.Session { return session{conn, answer} })
	})
	t.Cleanup(func() {
		serving.Wait()
		must(t, listener.Close())
	})
	return listener.Addr().String()
}

type session struct {
	conn   *server.Conn
	answer answerer
}

func (session) Drained() {}
func (session) Close()   {}

func (s session) Handle(command *wire.Command) {
	r := request(command.Code, client.Fields{})
	r.Body = command.Body
	for _, field := range command.Fields {
		r.Fields[string(field.Name)] = string(field.Value)
	}
	response, err := s.answer(r)
	if err != nil {
		s.conn.Write(server.AppendError(nil, command.Header, err))
		return
	}
	w := wire.Begin(nil, command.Response(response.Code), string(response.Remark))
	for _, field := range response.Fields {
		w.Bytes(string(field.Name), field.Value)
	}
	s.conn.Write(w.EndWith(response.Body))
}

// into returns a callback that appends to rows.
func into[T any](rows *[]T) func(T) error {
	return func(row T) error {
		*rows = append(*rows, row)
		return nil
	}
}

// expect compares rows, each as show spells it, with want.
func expect[T any](t *testing.T, rows []T, show func(T) string, want ...string) {
	t.Helper()
	var got []string
	for _, row := range rows {
		got = append(got, show(row))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func showMessage(m Message) string { return m.Broker + " " + *m.Body }
