package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
)

const (
	grpcGroup = "peers"
	// receiveBatch is the most that RocketMQ's proxy gives out, and invisibleTime and pollTime the least that it takes.
	receiveBatch  = 32
	invisibleTime = 10 * time.Second
	pollTime      = 5 * time.Second
	// clientWindow is that of gRPC's Java client.
	clientWindow = 1 << 20
)

// A grpcClient makes the calls of a stock producer or simple consumer, with their headers and deadlines, on a plain connection of its own.
type grpcClient struct {
	stub  api.MessagingServiceClient
	conn  *grpc.ClientConn
	id    string
	topic *api.Resource
	queue *api.MessageQueue
}

func dialGRPC(g *grpcServer, topic string) (*grpcClient, error) {
	conn, err := grpc.NewClient("passthrough:///"+g.address, grpc.WithContextDialer(g.network.dial), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDisableRetry(), grpc.WithStaticStreamWindowSize(clientWindow), grpc.WithStaticConnWindowSize(clientWindow))
	return &grpcClient{stub: api.NewMessagingServiceClient(conn), conn: conn, id: "peers@" + rand.Text(), topic: &api.Resource{Name: topic}}, err
}

// withHeaders gives each call an id of its own, as the clients do. That keeps it out of HTTP/2's table of headers.
func (c *grpcClient) withHeaders(ctx context.Context) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs(
		api.HeaderClientID, c.id, api.HeaderLanguage, "JAVA", api.HeaderVersion, "5.0.8", "x-mq-protocol", "v2",
		api.HeaderDateTime, time.Now().UTC().Format("20060102T150405Z"), "x-mq-request-id", rand.Text()))
}

func (c *grpcClient) findRoute(ctx context.Context) error {
	endpoints := &api.Endpoints{Scheme: api.AddressScheme_IPv4, Addresses: []*api.Address{{Host: "127.0.0.1", Port: 1}}} // It is only echoed.
	route, err := c.stub.QueryRoute(c.withHeaders(ctx), &api.QueryRouteRequest{Topic: c.topic, Endpoints: endpoints})
	if err := outcome(route.GetStatus(), err); err != nil {
		return err
	}
	c.queue = route.MessageQueues[0]
	return nil
}

var everyTag = &api.FilterExpression{Type: api.FilterType_TAG, Expression: "*"}

// introduce sends the client's settings, on a stream that stays open until ctx ends.
func (c *grpcClient) introduce(ctx context.Context, isConsumer bool) error {
	settings := &api.Settings{ClientType: api.ClientType_PRODUCER.Enum(), RequestTimeout: durationpb.New(3 * time.Second)}
	settings.PubSub = &api.Settings_Publishing{Publishing: &api.Publishing{Topics: []*api.Resource{c.topic}}}
	if isConsumer {
		settings.ClientType, settings.PubSub = api.ClientType_SIMPLE_CONSUMER.Enum(), &api.Settings_Subscription{Subscription: &api.Subscription{
			Group: &api.Resource{Name: grpcGroup}, Subscriptions: []*api.SubscriptionEntry{{Topic: c.topic, Expression: everyTag}},
		}}
	}
	stream, err := c.stub.Telemetry(c.withHeaders(ctx))
	if err != nil {
		return err
	}
	if err := stream.Send(&api.TelemetryCommand{Command: &api.TelemetryCommand_Settings{Settings: settings}}); err != nil {
		return err
	}
	reply, err := stream.Recv()
	return outcome(reply.GetStatus(), err)
}

func (c *grpcClient) send(ctx context.Context, id string, body []byte) error {
	system := &api.SystemProperties{
		MessageId: id, Tag: new("TagA"), BornTimestamp: timestamppb.Now(), BornHost: "peers", BodyEncoding: api.Encoding_IDENTITY, MessageType: api.MessageType_NORMAL,
	}
	response, err := c.stub.SendMessage(c.withHeaders(ctx), &api.SendMessageRequest{Messages: []*api.Message{{Topic: c.topic, SystemProperties: system, Body: body}}})
	return outcome(response.GetStatus(), err)
}

func (c *grpcClient) receive(ctx context.Context) (messages []*api.Message, err error) {
	stream, err := c.stub.ReceiveMessage(c.withHeaders(ctx), &api.ReceiveMessageRequest{
		Group: &api.Resource{Name: grpcGroup}, MessageQueue: c.queue, FilterExpression: everyTag, BatchSize: receiveBatch,
		InvisibleDuration: durationpb.New(invisibleTime), LongPollingTimeout: durationpb.New(pollTime),
	})
	var status *api.Status
	for err == nil {
		var response *api.ReceiveMessageResponse
		if response, err = stream.Recv(); response.GetMessage() != nil {
			messages = append(messages, response.GetMessage())
		} else if response.GetStatus() != nil {
			status = response.GetStatus()
		}
	}
	if err != io.EOF { //nolint:errorlint // gRPC returns it as it is
		return nil, err
	}
	if status.GetCode() == api.Code_MESSAGE_NOT_FOUND {
		return nil, nil
	}
	return messages, outcome(status, nil)
}

func (c *grpcClient) ack(ctx context.Context, m *api.Message) error {
	entry := &api.AckMessageEntry{MessageId: m.GetSystemProperties().GetMessageId(), ReceiptHandle: m.GetSystemProperties().GetReceiptHandle()}
	response, err := c.stub.AckMessage(c.withHeaders(ctx), &api.AckMessageRequest{Group: &api.Resource{Name: grpcGroup}, Topic: c.topic, Entries: []*api.AckMessageEntry{entry}})
	return outcome(response.GetStatus(), err)
}

func outcome(status *api.Status, err error) error {
	if err != nil {
		return fmt.Errorf("a call has failed: %w", err)
	}
	return status.Err()
}
