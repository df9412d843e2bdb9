package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
)

// A grpcClient is a client of the gRPC API with an id and a connection of its own. It consumes as group g.
type grpcClient struct {
	api.MessagingServiceClient
	t       *testing.T
	conn    *grpc.ClientConn
	headers metadata.MD
}

func (f *fixture) grpc(options ...grpc.DialOption) *grpcClient {
	return dialGRPC(f.t, f.at.GRPC, options...)
}

func dialGRPC(t *testing.T, address netip.AddrPort, options ...grpc.DialOption) *grpcClient {
	usual := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(32 << 20))}
	conn, err := grpc.NewClient("passthrough:///"+address.String(), append(usual, options...)...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // Some tests have closed it.
	headers := metadata.Pairs(api.HeaderClientID, "host@"+rand.Text(), api.HeaderLanguage, "GOLANG", api.HeaderVersion, "5.1.0")
	return &grpcClient{api.NewMessagingServiceClient(conn), t, conn, headers}
}

// with is the same connection with other headers, given as pairs of name and value.
func (c *grpcClient) with(pairs ...string) *grpcClient {
	other := *c
	other.headers = c.headers.Copy()
	for i := 0; i < len(pairs); i += 2 {
		other.headers.Set(pairs[i], pairs[i+1])
	}
	return &other
}

// as signs as a user of accounts.
func (c *grpcClient) as(user string) *grpcClient {
	return c.signing(user, user+"-hunter2", "20260102T030405Z")
}

func (c *grpcClient) signing(key, secret, text string) *grpcClient {
	return c.with(api.HeaderDateTime, text, api.HeaderAuthorization,
		fmt.Sprintf("%s Credential=%s, SignedHeaders=x-mq-date-time, Signature=%X", api.SignatureScheme, key, api.Sign([]byte(secret), text)))
}

func (c *grpcClient) ctx() context.Context {
	return metadata.NewOutgoingContext(c.t.Context(), c.headers)
}

// statusOf returns the status of a response, or else one without a code that describes the error.
func statusOf[R interface{ GetStatus() *api.Status }](response R, err error) *api.Status {
	if err != nil {
		return &api.Status{Message: err.Error()}
	}
	return response.GetStatus()
}

func (c *grpcClient) expect(got *api.Status, code api.Code, words string) {
	c.t.Helper()
	if got.GetCode() != code || !strings.Contains(got.GetMessage(), words) {
		c.t.Errorf("got %v %q; want %v with %q", got.GetCode(), got.GetMessage(), code, words)
	}
}

func resource(name string) *api.Resource { return &api.Resource{Name: name} }

func grpcMessage(topic, body string, changes ...func(*api.SystemProperties)) *api.Message {
	m := &api.Message{Topic: resource(topic), Body: []byte(body), SystemProperties: &api.SystemProperties{MessageId: rand.Text()}}
	for _, change := range changes {
		change(m.SystemProperties)
	}
	return m
}

func inMessageGroup(group string) func(*api.SystemProperties) {
	return func(s *api.SystemProperties) { s.MessageType, s.MessageGroup = api.MessageType_FIFO, &group }
}

func asHalf(s *api.SystemProperties) { s.MessageType = api.MessageType_TRANSACTION }

func (c *grpcClient) trySend(messages ...*api.Message) *api.Status {
	return statusOf(c.SendMessage(c.ctx(), &api.SendMessageRequest{Messages: messages}))
}

func (c *grpcClient) send(messages ...*api.Message) []*api.SendResultEntry {
	c.t.Helper()
	response, err := c.SendMessage(c.ctx(), &api.SendMessageRequest{Messages: messages})
	must(c.t, statusOf(response, err).Err())
	return response.Entries
}

// receiving is a simple consumer's request that does not wait.
func receiving(topic string, changes ...func(*api.ReceiveMessageRequest)) *api.ReceiveMessageRequest {
	request := &api.ReceiveMessageRequest{
		Group: resource("g"), MessageQueue: &api.MessageQueue{Topic: resource(topic)}, BatchSize: 32,
		InvisibleDuration: durationpb.New(time.Hour), LongPollingTimeout: durationpb.New(0),
	}
	for _, change := range changes {
		change(request)
	}
	return request
}

func longPolling(r *api.ReceiveMessageRequest) { r.LongPollingTimeout = nil }

func (c *grpcClient) tryReceive(request *api.ReceiveMessageRequest) (status *api.Status, messages []*api.Message) {
	stream, err := c.ReceiveMessage(c.ctx(), request)
	for err == nil {
		var response *api.ReceiveMessageResponse
		if response, err = stream.Recv(); response.GetMessage() != nil {
			messages = append(messages, response.GetMessage())
		} else if response.GetStatus() != nil {
			status = response.GetStatus()
		}
	}
	if !errors.Is(err, io.EOF) {
		return &api.Status{Message: err.Error()}, nil
	}
	return status, messages
}

// receive waits for count messages.
func (c *grpcClient) receive(count int, topic string, changes ...func(*api.ReceiveMessageRequest)) (all []*api.Message) {
	c.t.Helper()
	for len(all) < count {
		status, messages := c.tryReceive(receiving(topic, append(changes, longPolling)...))
		must(c.t, status.Err())
		all = append(all, messages...)
	}
	if len(all) > count {
		c.t.Fatalf("received %d messages, want %d", len(all), count)
	}
	return all
}

func (c *grpcClient) cannotReceive(request *api.ReceiveMessageRequest, code api.Code, words string) {
	c.t.Helper()
	status, _ := c.tryReceive(request)
	c.expect(status, code, words)
}

func (c *grpcClient) hasNothing(topic string) {
	c.t.Helper()
	c.cannotReceive(receiving(topic), api.Code_MESSAGE_NOT_FOUND, "")
}

func (c *grpcClient) ack(topic string, handles ...string) *api.Status {
	request := &api.AckMessageRequest{Group: resource("g"), Topic: resource(topic)}
	for _, handle := range handles {
		request.Entries = append(request.Entries, &api.AckMessageEntry{ReceiptHandle: handle})
	}
	return statusOf(c.AckMessage(c.ctx(), request))
}

func receiptOf(m *api.Message) string { return m.SystemProperties.GetReceiptHandle() }

func (c *grpcClient) hide(m *api.Message, invisible time.Duration) *api.Status {
	return statusOf(c.ChangeInvisibleDuration(c.ctx(), &api.ChangeInvisibleDurationRequest{
		Group: resource("g"), Topic: m.Topic, ReceiptHandle: receiptOf(m), InvisibleDuration: durationpb.New(invisible),
	}))
}

func (c *grpcClient) end(topic string, half *api.SendResultEntry, resolution api.TransactionResolution) *api.Status {
	return statusOf(c.EndTransaction(c.ctx(), &api.EndTransactionRequest{
		Topic: resource(topic), MessageId: half.MessageId, TransactionId: half.TransactionId, Resolution: resolution,
	}))
}

// accessPoint stands for an address that only the client knows, such as a mapped port.
var accessPoint = &api.Endpoints{Scheme: api.AddressScheme_DOMAIN_NAME, Addresses: []*api.Address{{Host: "mapped.example", Port: 1}}}

func (c *grpcClient) route(topic string) (*api.QueryRouteResponse, error) {
	return c.QueryRoute(c.ctx(), &api.QueryRouteRequest{Topic: resource(topic), Endpoints: accessPoint})
}

// brokersOf spells each broker of a topic's route as NAME=ADDRESS,ADDRESS.
func (c *grpcClient) brokersOf(topic string) string {
	route, _ := c.route(topic) // An error has no brokers.
	var brokers []string
	for _, q := range route.GetMessageQueues() {
		var addresses []string
		for _, a := range q.Broker.Endpoints.Addresses {
			addresses = append(addresses, fmt.Sprint(a.Host, ":", a.Port))
		}
		if q.Id == 0 {
			brokers = append(brokers, q.Broker.Name+"="+strings.Join(addresses, ","))
		}
	}
	return strings.Join(brokers, " ")
}

func producerSettings(topic string) *api.Settings {
	return &api.Settings{ClientType: api.ClientType_PRODUCER.Enum(), PubSub: &api.Settings_Publishing{Publishing: &api.Publishing{Topics: []*api.Resource{resource(topic)}}}}
}

func pushSettings(group, topic, tags string) *api.Settings {
	return &api.Settings{ClientType: api.ClientType_PUSH_CONSUMER.Enum(), PubSub: &api.Settings_Subscription{Subscription: &api.Subscription{
		Group: resource(group), Subscriptions: []*api.SubscriptionEntry{{Topic: resource(topic), Expression: &api.FilterExpression{Type: api.FilterType_TAG, Expression: tags}}},
	}}}
}

// introduce opens a Telemetry stream, and returns the reply to the settings.
func (c *grpcClient) introduce(settings *api.Settings) (*api.TelemetryCommand, api.MessagingService_TelemetryClient) {
	c.t.Helper()
	stream, err := c.Telemetry(c.ctx())
	must(c.t, err)
	_ = stream.Send(&api.TelemetryCommand{Command: &api.TelemetryCommand_Settings{Settings: settings}}) // Recv has the cause of a failure.
	reply, err := stream.Recv()
	must(c.t, err)
	return reply, stream
}
