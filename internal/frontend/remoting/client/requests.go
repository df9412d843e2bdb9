package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// AutoCreatedQueues is how many queues stock producers ask a new topic to have.
const AutoCreatedQueues = 4

// group is the name under which this client sends and pulls. It never commits an offset.
const group = "uringmq"

// A Queue names one queue on the connection's broker.
type Queue struct {
	Topic string
	ID    int
}

// Request starts a request about the queue.
func (q Queue) Request(code int) Request {
	return Request{Header: wire.Header{Code: code}, Fields: Fields{"topic": q.Topic, "queueId": strconv.Itoa(q.ID)}}
}

// SendRequest is a send as the Java client makes it.
func (q Queue) SendRequest(properties record.Properties, body []byte) Request {
	return Request{Header: wire.Header{Code: wire.SendMessageV2}, Body: body, Fields: Fields{
		"a": group, "b": q.Topic, "c": wire.AutoCreateTopic, "d": strconv.Itoa(AutoCreatedQueues), "e": strconv.Itoa(q.ID),
		"f": "0", "g": strconv.FormatInt(time.Now().UnixMilli(), 10), "h": "0", "i": string(properties),
		"j": "0", "k": "false", "m": "false",
	}}
}

// Sent is where a broker stored a message.
type Sent struct {
	QueueID, Offset int64
	ID              string
}

// Send stores one message, and makes the topic if need be.
func (c *Conn) Send(ctx context.Context, q Queue, properties record.Properties, body []byte) (Sent, error) {
	response, err := c.Do(ctx, q.SendRequest(properties, body))
	if err != nil {
		return Sent{}, err
	}
	args := wire.Args{Command: response}
	return Sent{QueueID: args.Int("queueId", 32), Offset: args.Int("queueOffset", 64), ID: args.Text("msgId")}, args.Err
}

// PullRequest asks for up to count messages with the tags in expression.
func (q Queue) PullRequest(from int64, count int, expression string, wait time.Duration) Request {
	request, flags := q.Request(wire.PullMessage), wire.PullHasSubscription
	request.Wait = wait
	if wait > 0 {
		flags |= wire.PullMayWait
	}
	maps.Copy(request.Fields, Fields{
		"consumerGroup": group, "queueOffset": strconv.FormatInt(from, 10), "maxMsgNums": strconv.Itoa(count),
		"sysFlag": strconv.Itoa(flags), "commitOffset": "0", "suspendTimeoutMillis": strconv.FormatInt(wait.Milliseconds(), 10),
		"subscription": cmp.Or(expression, "*"), "subVersion": "0", "expressionType": "TAG",
	})
	return request
}

// Pulled is the response to a pull.
type Pulled struct {
	Code           int
	Records        []record.Record
	Next, Min, Max int64
}

// Pull makes a request from PullRequest.
func (c *Conn) Pull(ctx context.Context, request Request) (Pulled, error) {
	response, err := c.Do(ctx, request, wire.NothingNew, wire.PullAgain, wire.OffsetMoved)
	if err != nil {
		return Pulled{}, err
	}
	args := wire.Args{Command: response}
	pulled := Pulled{Code: response.Code, Next: args.Int("nextBeginOffset", 64), Min: args.Int("minOffset", 64), Max: args.Int("maxOffset", 64)}
	pulled.Records, err = record.ParseAll(response.Body)
	return pulled, cmp.Or(args.Err, err)
}

// Offset makes a request whose response is an offset.
func (c *Conn) Offset(ctx context.Context, request Request) (int64, error) {
	response, err := c.Do(ctx, request)
	if err != nil {
		return 0, err
	}
	args := wire.Args{Command: response}
	return args.Int("offset", 64), args.Err
}

// CreateTopic makes a readable and writable topic.
func (c *Conn) CreateTopic(ctx context.Context, name string, queues int) error {
	_, err := c.Do(ctx, Request{Header: wire.Header{Code: wire.CreateTopic}, Fields: Fields{
		"topic": name, "defaultTopic": wire.AutoCreateTopic, "readQueueNums": strconv.Itoa(queues), "writeQueueNums": strconv.Itoa(queues),
		"perm": "6", "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false",
	}})
	return err
}

// RuntimeInfo returns a broker's statistics by name.
func (c *Conn) RuntimeInfo(ctx context.Context) (map[string]string, error) {
	response, err := c.Do(ctx, Request{Header: wire.Header{Code: wire.GetRuntimeInfo}})
	if err != nil {
		return nil, err
	}
	var info struct {
		Table map[string]string `json:"table"`
	}
	err = json.Unmarshal(response.Body, &info)
	return info.Table, err
}

// BrokerQueues are the queues of a topic that one broker has.
type BrokerQueues struct {
	Broker, Address         string
	ReadQueues, WriteQueues int
	Writable                bool
}

// permWrite is a bit of a route's permission.
const permWrite = 2

var errNoMaster = errors.New("no master broker")

// Route asks a name server for the masters that have a topic.
func (c *Conn) Route(ctx context.Context, topic string) ([]BrokerQueues, error) {
	response, err := c.Do(ctx, Request{
		Header: wire.Header{Code: wire.GetRoute}, Fields: Fields{"topic": topic, "acceptStandardJsonOnly": "true"},
	})
	if err != nil {
		return nil, err
	}
	var route wire.Route
	if err := json.Unmarshal(response.Body, &route); err != nil {
		return nil, fmt.Errorf("the route of topic %s: %w", topic, err)
	}
	var masters []BrokerQueues
	for _, queues := range route.Queues {
		for _, broker := range route.Brokers {
			if master, ok := broker.Addresses[0]; ok && broker.Name == queues.Broker {
				masters = append(masters, BrokerQueues{broker.Name, master, queues.ReadQueues, queues.WriteQueues, queues.Perm&permWrite != 0})
			}
		}
	}
	if len(masters) == 0 {
		return nil, fmt.Errorf("%w has topic %s", errNoMaster, topic)
	}
	return masters, nil
}
