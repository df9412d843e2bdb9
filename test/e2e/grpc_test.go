package e2e

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/record/inflate"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func TestGRPCConsumesATopicThatItsFirstSendMakes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	c := f.grpc()
	if got := c.brokersOf("new"); got != "broker-a=mapped.example:1" {
		t.Errorf("the route has %s", got)
	}
	f.rejects(client.Queue{Topic: "new"}.PullRequest(0, 1, "*", 0), wire.NoTopic, "does not exist")
	received := make(chan []*api.Message)
	go func() {
		_, messages := c.tryReceive(receiving("new", longPolling))
		received <- messages
	}()
	harness.Eventually(t, "the receive has made its client a member", func() bool {
		response, err := f.Do(t.Context(), request(wire.GetConsumerConnections, "", "consumerGroup", "g"))
		return err == nil && strings.Contains(string(response.Body), `"new"`)
	})
	sent := grpcMessage("new", "body", func(s *api.SystemProperties) {
		s.Tag, s.Keys, s.BornHost, s.BornTimestamp = new("a"), []string{"k1", "k2"}, "origin", timestamppb.New(time.UnixMilli(1234))
	})
	sent.UserProperties = map[string]string{"größe": "42"}
	c.send(sent)
	messages := <-received
	if len(messages) != 1 {
		t.Fatalf("received %v", messages)
	}
	m, system := messages[0], messages[0].SystemProperties
	got := fmt.Sprint(string(m.Body), m.UserProperties, system.GetTag(), system.Keys, system.BornHost, system.BornTimestamp.AsTime().UnixMilli(), system.MessageType, system.BodyEncoding, system.GetDeliveryAttempt())
	if got != "bodymap[größe:42]a[k1 k2]origin1234 NORMAL IDENTITY 1" || system.MessageId != sent.SystemProperties.MessageId || system.BodyDigest.Checksum != fmt.Sprintf("%X", md5.Sum(m.Body)) {
		t.Errorf("received %s: %v", got, m)
	}
	c.hasNothing("new")

	must(t, c.hide(m, 0).Err())
	again := c.receive(1, "new")[0]
	if attempt := again.SystemProperties.GetDeliveryAttempt(); attempt != 2 {
		t.Errorf("the second delivery is attempt %d", attempt)
	}
	c.expect(c.ack("new", receiptOf(m)), api.Code_INVALID_RECEIPT_HANDLE, "")
	c.expect(c.ack("new", receiptOf(again), "junk"), api.Code_MULTIPLE_RESULTS, "")
	c.expect(c.ack("new", receiptOf(again)), api.Code_OK, "")
	f.restart()
	f.grpc().hasNothing("new")
}

func compressedBy[W io.WriteCloser](open func(io.Writer) W, body string) string {
	var packed bytes.Buffer
	w := open(&packed)
	_, _ = w.Write([]byte(body)) // A buffer takes everything.
	_ = w.Close()
	return packed.String()
}

func asGzip(s *api.SystemProperties) { s.BodyEncoding = api.Encoding_GZIP }

func TestWhatOneProtocolSendsTheOtherReceives(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	c, plain := f.grpc(), strings.Repeat("plain ", 100_000)
	must(t, f.CreateTopic(t.Context(), "single", 1))
	sent := grpcMessage("single", compressedBy(gzip.NewWriter, plain), asGzip, func(s *api.SystemProperties) { s.Tag, s.Keys = new("a"), []string{"k1", "k2"} })
	sent.UserProperties = map[string]string{"name": "value"}
	c.send(sent)
	stored := f.await(client.Queue{Topic: "single"}, 1)[0]
	want := properties("name=value TAGS=a CLUSTER=DefaultCluster UNIQ_KEY=" + sent.SystemProperties.MessageId)
	if p := stored.Properties(); string(stored.Body()) != plain || stored.SysFlag() != 0 || !p.Same(want, "KEYS") || string(p.Get("KEYS")) != "k1 k2" {
		t.Errorf("Remoting gets flags %d, %d bytes and %q", stored.SysFlag(), len(stored.Body()), p)
	}

	sendCompressed := func(codec int, body string) {
		f.do(with(queue.SendRequest(properties("TAGS=b KEYS=k name=value"), []byte(body)), "f", fmt.Sprint(codec|record.FlagCompressed)))
	}
	sendCompressed(inflate.Zlib, compressedBy(zlib.NewWriter, plain))
	sendCompressed(inflate.LZ4, compressedBy(lz4.NewWriter, plain))
	sendCompressed(inflate.Zlib, "cannot be inflated")
	sendCompressed(inflate.Zstd, compressedBy(func(w io.Writer) *zstd.Encoder {
		encoder, _ := zstd.NewWriter(w) // It fails only for options.
		return encoder
	}, plain))
	for _, m := range c.receive(3, "t") {
		if s := m.SystemProperties; string(m.Body) != plain || s.GetTag() != "b" || !slices.Equal(s.Keys, []string{"k"}) || !maps.Equal(m.UserProperties, sent.UserProperties) {
			t.Errorf("gRPC gets %d bytes, %v and %v", len(m.Body), m.UserProperties, s)
		}
	}
	f.holds(client.Queue{Topic: "%DLQ%g"}, "cannot be inflated")
	c.cannotReceive(receiving("%DLQ%g"), api.Code_OK, "")
	c.hasNothing("%DLQ%g") // The group's own dead letter has not been copied again.

	f.do(queue.SendRequest(properties("name=a\xffb"), []byte("bytes")))
	if got := c.receive(1, "t")[0].UserProperties["name"]; got != "a\uFFFDb" {
		t.Errorf("a value that is not UTF-8 comes as %q", got)
	}
}

func TestGRPCKeepsTheOrderOfAMessageGroup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	f.do(request(wire.PutGroup, `{"groupName":"g","consumeMessageOrderly":true,"retryMaxTimes":2,"groupRetryPolicy":{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[7]}}}`))
	c := f.grpc()
	reply, _ := c.introduce(pushSettings("g", "t", "*"))
	if s := reply.GetSettings(); !s.GetSubscription().GetFifo() || s.BackoffPolicy.MaxAttempts != 3 || s.BackoffPolicy.GetCustomizedBackoff().Next[0].AsDuration() != 7*time.Millisecond {
		t.Errorf("the settings are %v", reply)
	}
	assigned, err := c.QueryAssignment(c.ctx(), &api.QueryAssignmentRequest{Topic: resource("t"), Group: resource("g")})
	if must(t, err); len(assigned.Assignments) != 4 {
		t.Errorf("the assignments are %v", assigned)
	}
	batch := c.send(grpcMessage("t", "1", inMessageGroup("order")), grpcMessage("t", "2", inMessageGroup("order")))
	if last := c.send(grpcMessage("t", "3", inMessageGroup("order")))[0]; len(batch) != 2 || batch[1].Offset != 1 || last.Offset != 2 {
		t.Errorf("the entries are %v and %v", batch, last)
	}
	for _, want := range []string{"1", "2", "3"} {
		m := c.receive(1, "t", func(r *api.ReceiveMessageRequest) { r.BatchSize = 1 })[0]
		if string(m.Body) != want || m.SystemProperties.GetMessageGroup() != "order" {
			t.Errorf("got %v, want %s", m, want)
		}
		c.hasNothing("t")
		must(t, statusOf(c.ForwardMessageToDeadLetterQueue(c.ctx(), &api.ForwardMessageToDeadLetterQueueRequest{Group: resource("g"), Topic: m.Topic, ReceiptHandle: receiptOf(m)})).Err())
	}
	dead := c.receive(3, "%DLQ%g", func(r *api.ReceiveMessageRequest) { r.Group = resource("other") })[0].SystemProperties.DeadLetterQueue
	if dead.GetTopic() != "t" || dead.GetMessageId() != batch[0].MessageId {
		t.Errorf("the first dead letter comes from %v", dead)
	}
}

func TestGRPCDelaysAndRecalls(t *testing.T) {
	t.Parallel()
	c := newFixture(t, store.Options{}).grpc()
	after := func(delay time.Duration) func(*api.SystemProperties) {
		return func(s *api.SystemProperties) { s.DeliveryTimestamp = timestamppb.New(time.Now().Add(delay)) }
	}
	late, soon := c.send(grpcMessage("t", "late", after(time.Hour)))[0], grpcMessage("t", "soon", after(100*time.Millisecond))
	recalled, err := c.RecallMessage(c.ctx(), &api.RecallMessageRequest{Topic: resource("t"), RecallHandle: late.RecallHandle})
	if must(t, statusOf(recalled, err).Err()); recalled.MessageId != late.MessageId {
		t.Errorf("recalled %v, want %v", recalled, late)
	}
	c.expect(c.tryRecall("junk"), api.Code_BAD_REQUEST, "recall handle")
	c.send(soon)
	m := c.receive(1, "t")[0]
	if string(m.Body) != "soon" || m.SystemProperties.MessageType != api.MessageType_DELAY || time.Now().Before(soon.SystemProperties.DeliveryTimestamp.AsTime()) {
		t.Errorf("received %v", m)
	}
}

func TestGRPCAsksTheSenderOfATransaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) {
		f.config.Transactions.Timeout, f.config.Transactions.Interval, f.config.Transactions.MaxChecks = time.Hour, 20*time.Millisecond, 1<<20
	})
	c := f.grpc()
	neighbour := c.with(api.HeaderClientID, "shares the connection")
	reply, checks := c.introduce(producerSettings("t"))
	if s := reply.GetSettings(); s.GetPublishing().MaxBodySize != 4<<20 || s.BackoffPolicy.GetExponentialBackoff() == nil || s.Metric == nil {
		t.Errorf("the settings are %v", reply)
	}
	_, othersChecks := neighbour.introduce(producerSettings("t"))
	rolledBack := neighbour.send(grpcMessage("t", "rolled back", asHalf))[0]
	must(t, neighbour.end("t", rolledBack, api.TransactionResolution_ROLLBACK).Err())
	c.expect(c.end("t", &api.SendResultEntry{MessageId: "m", TransactionId: ""}, api.TransactionResolution_COMMIT), api.Code_INVALID_TRANSACTION_ID, "")

	checkedSoon := func(s *api.SystemProperties) {
		s.OrphanedTransactionRecoveryDuration = durationpb.New(time.Millisecond)
	}
	own := c.send(grpcMessage("t", "own", asHalf, checkedSoon))[0]
	// This sender has no stream, so another producer of the topic is asked.
	orphan := f.grpc().send(grpcMessage("u", "orphan", asHalf, checkedSoon))[0]
	neighbour.send(grpcMessage("u", "never due", asHalf))
	c.hasNothing("t")
	for topic, asked := range map[string]struct {
		stream api.MessagingService_TelemetryClient
		half   *api.SendResultEntry
	}{"t": {checks, own}, "u": {othersChecks, orphan}} {
		command, err := asked.stream.Recv()
		must(t, err)
		check := command.GetRecoverOrphanedTransactionCommand()
		if check.GetTransactionId() != asked.half.TransactionId || check.Message.SystemProperties.MessageId != asked.half.MessageId || check.Message.Topic.Name != topic {
			t.Fatalf("the check is %v, want one of %v", command, asked.half)
		}
		must(t, c.end(topic, asked.half, api.TransactionResolution_COMMIT).Err())
		if m := c.receive(1, topic)[0]; m.SystemProperties.MessageId != asked.half.MessageId || m.SystemProperties.MessageType != api.MessageType_TRANSACTION {
			t.Errorf("received %v", m)
		}
	}
}

// A client opens a stream for each list of addresses that its routes have had, and they may all lead to one broker.
func TestChecksGoToAProducersOtherStreamWhenOneEnds(t *testing.T) {
	t.Parallel()
	c := newFixture(t, store.Options{}, func(f *fixture) {
		f.config.Transactions.Timeout, f.config.Transactions.Interval, f.config.Transactions.MaxChecks = time.Millisecond, 20*time.Millisecond, 1<<20
	}).grpc()
	_, kept := c.introduce(producerSettings("t"))
	_, ended := c.introduce(producerSettings("t"))
	must(t, ended.CloseSend())
	if _, err := ended.Recv(); !errors.Is(err, io.EOF) {
		t.Fatalf("the stream ends with %v", err)
	}
	half := c.send(grpcMessage("t", "body", asHalf))[0]
	defer time.AfterFunc(time.Minute, func() { _ = c.conn.Close() }).Stop() // It ends a wait that would last for ever.
	command, err := kept.Recv()
	if must(t, err); command.GetRecoverOrphanedTransactionCommand().GetTransactionId() != half.TransactionId {
		t.Errorf("the stream has %v, want a check of %v", command, half)
	}
}

func renewing(r *api.ReceiveMessageRequest) { r.AutoRenew, r.InvisibleDuration = true, nil }

func TestRenewedMessagesReturnWhenTheirConnectionIsLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	lost := f.grpc()
	kept := f.grpc().with(api.HeaderClientID, lost.headers.Get(api.HeaderClientID)[0])
	kept.send(grpcMessage("t", "body"))
	lost.receive(1, "t", renewing)
	must(t, lost.conn.Close())
	harness.Eventually(t, "the message returns", func() bool {
		_, messages := kept.tryReceive(receiving("t", renewing))
		return len(messages) == 1
	})
}

func TestRenewedMessagesReturnWhenTheirResponseIsCutShort(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	c := f.grpc(grpc.WithStaticStreamWindowSize(64 << 10))
	c.send(grpcMessage("t", noise(100<<10))) // The broker can queue all of it, but not send it.
	ctx, giveUp := context.WithCancel(c.ctx())
	defer giveUp()
	stream, err := c.ReceiveMessage(ctx, receiving("t", renewing, longPolling))
	must(t, err)
	must(t, statusOf(stream.Recv()).Err())
	c.hasNothing("t")
	giveUp()
	harness.Eventually(t, "the message returns", func() bool {
		_, messages := c.tryReceive(receiving("t"))
		return len(messages) == 1 && messages[0].SystemProperties.GetDeliveryAttempt() == 1
	})
}

func TestARepeatedReceiveGetsTheMessagesOfItsLostResponse(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	f.do(request(wire.PutGroup, `{"groupName":"ordered","consumeMessageOrderly":true}`))
	c := f.grpc()
	trying := func(id string) func(*api.ReceiveMessageRequest) {
		return func(r *api.ReceiveMessageRequest) { renewing(r); r.AttemptId = &id }
	}
	c.send(grpcMessage("t", "held", inMessageGroup("a")))
	held := c.receive(1, "t", trying("1"))[0]
	c.send(grpcMessage("t", "lost", inMessageGroup("a")))
	c.receive(1, "t", trying("2"))
	c.cannotReceive(receiving("t", trying("2"), func(r *api.ReceiveMessageRequest) { r.MessageQueue.Topic = resource("u") }), api.Code_MESSAGE_NOT_FOUND, "")
	f.grpc().cannotReceive(receiving("t", trying("2")), api.Code_MESSAGE_NOT_FOUND, "")
	again := c.receive(1, "t", trying("2"))[0]
	if string(again.Body) != "lost" || again.SystemProperties.GetDeliveryAttempt() != 2 {
		t.Errorf("received %v", again)
	}
	c.cannotReceive(receiving("t", trying("3")), api.Code_MESSAGE_NOT_FOUND, "")
	c.expect(c.ack("t", receiptOf(held), receiptOf(again)), api.Code_OK, "")

	// An ordered group keeps its queue meanwhile, and counts no attempt.
	for range 2 {
		first := c.receive(2, "t", trying("4"), func(r *api.ReceiveMessageRequest) { r.Group = resource("ordered") })[0]
		if string(first.Body) != "held" || first.SystemProperties.GetDeliveryAttempt() != 1 {
			t.Errorf("the ordered group received %v", first)
		}
	}
}

func TestAMessageThatNodeCannotTakeHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.StoreTimeout = time.Minute })
	c := f.grpc(grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(4<<20))).with(api.HeaderLanguage, "HTTP", api.HeaderVersion, "1.0.8")
	large := c.send(grpcMessage("t", noise(4<<20), inMessageGroup("a")))[0]
	c.send(grpcMessage("t", noise(4<<20-1024), inMessageGroup("a")))
	if got := len(c.receive(1, "t", renewing)[0].Body); got != 4<<20-1024 {
		t.Errorf("received a body of %d bytes", got)
	}
	dead := f.grpc().receive(1, "%DLQ%g", func(r *api.ReceiveMessageRequest) { r.Group = resource("other") })[0]
	if dead.SystemProperties.MessageId != large.MessageId || !f.log.has("the Node client") {
		t.Errorf("the dead letter is %v, or its cause is not logged", dead.SystemProperties)
	}
}

func TestAPushConsumersMessagesReturnWhenItLeaves(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	stopped, crashed, last := f.grpc(), f.grpc(), f.grpc()
	reply, _ := stopped.introduce(pushSettings("g", "t", "a || b"))
	if s := reply.GetSettings(); s.BackoffPolicy.MaxAttempts != 17 || len(s.BackoffPolicy.GetCustomizedBackoff().Next) != 18 || s.GetSubscription().GetReceiveBatchSize() != 32 {
		t.Errorf("the settings are %v", reply)
	}
	must(t, statusOf(stopped.Heartbeat(stopped.ctx(), &api.HeartbeatRequest{Group: resource("g"), ClientType: api.ClientType_PUSH_CONSUMER})).Err())
	listing := string(f.do(request(wire.GetConsumerConnections, "", "consumerGroup", "g")).Body)
	if !strings.Contains(listing, stopped.headers.Get(api.HeaderClientID)[0]) || !strings.Contains(listing, "a || b") {
		t.Errorf("the group is listed as %s", listing)
	}
	for _, c := range []*grpcClient{stopped, crashed} {
		c.send(grpcMessage("t", "body"))
		c.receive(1, "t", renewing)
	}
	last.hasNothing("t")
	page := f.get("/metrics")
	for _, series := range []string{`language="go",`, `protocol_type="grpc",request_code="send_message",response_code="ok"`} {
		if !strings.Contains(page, series) {
			t.Errorf("the metrics lack %s", series)
		}
	}
	must(t, statusOf(stopped.NotifyClientTermination(stopped.ctx(), new(api.NotifyClientTerminationRequest))).Err())
	must(t, crashed.conn.Close())
	last.receive(2, "t")
}

func TestGRPCNamesWhatIsWrongWithACall(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) {
		f.config.MaxMessageSize, f.config.AutoCreateTopics, f.config.AutoCreateGroups = 100_000, false, false
	})
	f.do(request(wire.PutGroup, `{"groupName":"g"}`))
	f.do(with(newTopic("fifo", 1), "attributes", "+message.type=FIFO"))
	f.do(with(newTopic("closed", 1), "perm", "0"))
	c := f.grpc()
	type system = api.SystemProperties
	having := func(change func(*system)) *api.Message { return grpcMessage("t", "body", change) }
	withProperty := func(name, value string) *api.Message {
		m := grpcMessage("t", "body")
		m.UserProperties = map[string]string{name: value}
		return m
	}
	for _, try := range []struct {
		message *api.Message
		code    api.Code
		words   string
	}{
		{grpcMessage("a b", "body"), api.Code_ILLEGAL_TOPIC, "illegal character"},
		{grpcMessage("%DLQ%g", "body"), api.Code_ILLEGAL_TOPIC, "consumer group"},
		{grpcMessage("absent", "body"), api.Code_TOPIC_NOT_FOUND, "does not exist"},
		{grpcMessage("closed", "body"), api.Code_FORBIDDEN, "not writable"},
		{grpcMessage("fifo", "body"), api.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "[FIFO]"},
		{grpcMessage("t", ""), api.Code_MESSAGE_BODY_EMPTY, "empty"},
		{grpcMessage("t", strings.Repeat("x", 100_001)), api.Code_MESSAGE_BODY_TOO_LARGE, "--max-message-size"},
		{grpcMessage("t", strings.Repeat("x", 2<<20)), api.Code_MESSAGE_BODY_TOO_LARGE, "--max-message-size"},
		{grpcMessage("t", compressedBy(gzip.NewWriter, strings.Repeat("x", 100_001)), asGzip), api.Code_MESSAGE_BODY_TOO_LARGE, "inflates"},
		{having(asGzip), api.Code_MESSAGE_CORRUPTED, "cannot be inflated"},
		{having(func(s *system) { s.Tag = new("a|b") }), api.Code_ILLEGAL_MESSAGE_TAG, "a|b"},
		{having(func(s *system) { s.Keys = []string{" "} }), api.Code_ILLEGAL_MESSAGE_KEY, "blank"},
		{having(inMessageGroup(strings.Repeat("g", 64))), api.Code_ILLEGAL_MESSAGE_GROUP, "63 bytes"},
		{having(func(s *system) { s.MessageId = "" }), api.Code_ILLEGAL_MESSAGE_ID, "message id"},
		{having(func(s *system) { s.BornHost = "a\x02DELAY\x019" }), api.Code_BAD_REQUEST, "control"},
		{having(func(s *system) { s.MessageType = api.MessageType_DELAY }), api.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "time of delivery"},
		{having(func(s *system) { s.MessageType = api.MessageType_LITE }), api.Code_UNSUPPORTED, "LITE"},
		{having(func(s *system) { s.DeliveryTimestamp = timestamppb.New(time.Now().AddDate(2, 0, 0)) }), api.Code_ILLEGAL_DELIVERY_TIME, "--timer-max-delay"},
		{withProperty("TAGS", "a"), api.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "reserved"},
		{withProperty("name", "a\x02DELAY\x019"), api.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "control"},
		{withProperty("name", strings.Repeat("v", 16<<10)), api.Code_MESSAGE_PROPERTIES_TOO_LARGE, "limit"},
	} {
		c.expect(c.trySend(try.message), try.code, try.words)
	}
	c.expect(c.trySend(), api.Code_BAD_REQUEST, "0 messages")
	c.expect(c.trySend(grpcMessage("t", "good"), grpcMessage("t", "")), api.Code_MESSAGE_BODY_EMPTY, "")
	c.expect(c.trySend(slices.Repeat([]*api.Message{{}}, 300_000)...), api.Code_MESSAGE_BODY_TOO_LARGE, "fields")
	c.expect(c.with(api.HeaderClientID, "").trySend(grpcMessage("t", "body")), api.Code_CLIENT_ID_REQUIRED, api.HeaderClientID)
	c.hasNothing("t")
	c.send(grpcMessage("fifo", "body", inMessageGroup("a")))

	type receive = api.ReceiveMessageRequest
	c.cannotReceive(receiving("absent"), api.Code_TOPIC_NOT_FOUND, "does not exist")
	c.cannotReceive(receiving("closed"), api.Code_FORBIDDEN, "not readable")
	for code, change := range map[api.Code]func(*receive){
		api.Code_ILLEGAL_CONSUMER_GROUP:   func(r *receive) { r.Group = nil },
		api.Code_CONSUMER_GROUP_NOT_FOUND: func(r *receive) { r.Group = resource("absent") },
		api.Code_ILLEGAL_FILTER_EXPRESSION: func(r *receive) {
			r.FilterExpression = &api.FilterExpression{Type: api.FilterType_SQL, Expression: "a >"}
		},
		api.Code_ILLEGAL_INVISIBLE_TIME: func(r *receive) { r.InvisibleDuration = durationpb.New(time.Second) },
		api.Code_ILLEGAL_POLLING_TIME:   func(r *receive) { r.LongPollingTimeout = durationpb.New(-1) },
		api.Code_BAD_REQUEST:            func(r *receive) { r.MessageQueue.Broker = &api.Broker{Name: "broker-b"} },
	} {
		c.cannotReceive(receiving("t", change), code, "")
	}
	c.expect(c.ack("t", "junk"), api.Code_INVALID_RECEIPT_HANDLE, "junk")
	c.expect(c.ack("t", strings.Repeat("h", 1<<20)), api.Code_PAYLOAD_TOO_LARGE, "limit")
	c.expect(c.hide(grpcMessage("t", ""), 13*time.Hour), api.Code_ILLEGAL_INVISIBLE_TIME, "12h")
	c.expect(statusOf(c.route("absent")), api.Code_TOPIC_NOT_FOUND, "does not exist")
	c.expect(statusOf(c.QueryAssignment(c.ctx(), &api.QueryAssignmentRequest{Topic: resource("closed"), Group: resource("g")})), api.Code_FORBIDDEN, "not readable")
	c.expect(statusOf(c.Heartbeat(c.ctx(), &api.HeartbeatRequest{ClientType: api.ClientType_PULL_CONSUMER})), api.Code_UNRECOGNIZED_CLIENT_TYPE, "PULL_CONSUMER")
	c.expect(statusOf(c.Heartbeat(c.ctx(), new(api.HeartbeatRequest))), api.Code_OK, "")

	reply, stream := c.introduce(pushSettings("g", "t", "||"))
	c.expect(reply.GetStatus(), api.Code_ILLEGAL_FILTER_EXPRESSION, "tag expression")
	if _, err := stream.Recv(); status.Code(err) != codes.InvalidArgument {
		t.Errorf("the stream ends with %v", err)
	}
	var outcome api.Outcome
	must(t, c.conn.Invoke(c.ctx(), api.MessagingService_QueryRoute_FullMethodName, wrapperspb.Bytes([]byte{0xFF}), &outcome))
	c.expect(outcome.Status, api.Code_BAD_REQUEST, "cannot be decoded")
	if err := c.conn.Invoke(c.ctx(), "/apache.rocketmq.v2.MessagingService/PullMessage", &outcome, &outcome); status.Code(err) != codes.Unimplemented {
		t.Errorf("a pull gets %v", err)
	}
}
