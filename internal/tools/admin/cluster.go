// Package admin is what the operator's commands do. It uses RocketMQ's own requests wherever there is one, and finds
// the brokers through a name server, so it serves Apache's brokers as well as ours.
package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A Cluster is the master brokers that one name server knows. It is for one goroutine.
type Cluster struct {
	id *identity.Identity
	// namesrvs lists all the name servers, of which names is the first that responded.
	namesrvs string
	names    *client.Conn
	// Brokers are by name. Those that are masterless have no address.
	brokers, masterless []*broker
	// ownTopics are those that Apache's brokers name after themselves and their clusters.
	ownTopics map[string]bool
	warn      func(string)
}

type broker struct {
	name, cluster, address string
	id                     *identity.Identity
	conn                   *client.Conn // nil until it is needed
	// givesDetails says that it has shown itself to be uringmq's, by the details of a group's progress.
	givesDetails bool
	// spare counts the brokers that may yet be left out. It is nil without AllowPartial.
	spare *int
	// leftOut is the error of every further request, so that a broker is waited for only once.
	leftOut error
}

// Open asks a name server for its brokers. Whenever a result may be incomplete, warn is told why.
func Open(ctx context.Context, id *identity.Identity, namesrv string, warn func(string)) (*Cluster, error) {
	names, err := client.DialNamesrv(ctx, id, namesrv)
	if err != nil {
		return nil, err
	}
	listed, err := listBrokers(ctx, names)
	if err != nil {
		names.Close()
		if client.HasCode(err, wire.NoPermission) {
			return nil, fmt.Errorf("the name server at %s: %w", namesrv, err)
		}
		return nil, fmt.Errorf("%s does not list its brokers; is it a name server? (%w)", namesrv, err)
	}
	c := &Cluster{id: id, namesrvs: namesrv, names: names, ownTopics: map[string]bool{}, warn: warn}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		data := listed[name]
		c.ownTopics[name], c.ownTopics[data.Cluster], c.ownTopics[data.Cluster+"_REPLY_TOPIC"] = true, true, true
		if master, ok := data.Addresses[0]; ok {
			c.brokers = append(c.brokers, &broker{name: name, cluster: data.Cluster, address: master, id: id})
		} else {
			c.masterless = append(c.masterless, &broker{name: name, cluster: data.Cluster})
			warn(fmt.Sprintf("broker %q has no master, so its queues are left out", name))
		}
	}
	if len(c.brokers) == 0 {
		names.Close()
		return nil, fmt.Errorf("the name server at %s knows no master broker", namesrv)
	}
	return c, nil
}

func listBrokers(ctx context.Context, names *client.Conn) (map[string]wire.BrokerData, error) {
	info, err := decode[struct {
		Brokers map[string]wire.BrokerData `json:"brokerAddrTable"`
	}](names.Do(ctx, request(wire.GetClusterInfo, nil)))
	return info.Brokers, err
}

// Close ends every connection.
func (c *Cluster) Close() {
	c.names.Close()
	for _, b := range c.brokers {
		if b.conn != nil {
			b.conn.Close()
		}
	}
}

// FirstMaster is the address of the master whose name comes first.
func (c *Cluster) FirstMaster() string { return c.brokers[0].address }

// brokersOf returns the brokers that have a topic. If it does not exist, the error has the code wire.NoTopic.
func (c *Cluster) brokersOf(ctx context.Context, topic string) ([]*broker, error) {
	shares, err := c.names.Route(ctx, topic)
	if client.HasCode(err, wire.NoTopic) {
		return nil, wire.Errorf(wire.NoTopic, "topic %s does not exist", topic)
	}
	var brokers []*broker
	for _, share := range shares {
		at := slices.IndexFunc(c.brokers, func(b *broker) bool { return b.name == share.Broker })
		if at < 0 {
			return nil, fmt.Errorf("broker %q has only just joined: try again", share.Broker)
		}
		brokers = append(brokers, c.brokers[at])
	}
	slices.SortFunc(brokers, func(a, b *broker) int { return cmp.Compare(a.name, b.name) })
	return brokers, err
}

// topicNames lists the topics for which keep is true, in order.
func (c *Cluster) topicNames(ctx context.Context, keep func(string) bool) ([]string, error) {
	list, err := decode[wire.TopicList](c.names.Do(ctx, request(wire.GetTopicList, nil)))
	slices.Sort(list.Topics)
	return slices.DeleteFunc(list.Topics, func(name string) bool { return !keep(name) }), err
}

var systemTopics = []string{
	wire.AutoCreateTopic, "BenchmarkTest", "OFFSET_MOVED_EVENT", "SCHEDULE_TOPIC_XXXX", "SELF_TEST_TOPIC", "TRANS_CHECK_MAX_TIME_TOPIC",
}

func (c *Cluster) isSystemTopic(name string) bool {
	return c.ownTopics[name] || slices.Contains(systemTopics, name) || strings.HasPrefix(strings.ToUpper(name), "RMQ_SYS_")
}

// call runs use on the connection to b, and names b in any error.
func call[T any](ctx context.Context, b *broker, use func(*client.Conn) (T, error)) (result T, err error) {
	if b.leftOut != nil {
		return result, b.leftOut
	}
	if b.conn == nil {
		b.conn, err = client.DialAs(ctx, b.id, b.address)
	}
	if err == nil {
		result, err = use(b.conn)
	}
	if err != nil {
		err = b.failed(ctx, err)
	}
	return result, err
}

func (b *broker) do(ctx context.Context, r client.Request) (*wire.Command, error) {
	return call(ctx, b, func(conn *client.Conn) (*wire.Command, error) { return conn.Do(ctx, r) })
}

func (b *broker) offset(ctx context.Context, r client.Request) (int64, error) {
	return call(ctx, b, func(conn *client.Conn) (int64, error) { return conn.Offset(ctx, r) })
}

func (b *broker) pull(ctx context.Context, r client.Request) (client.Pulled, error) {
	return call(ctx, b, func(conn *client.Conn) (client.Pulled, error) { return conn.Pull(ctx, r) })
}

// committed is a group's offset in a queue, or nil if it has none.
func (b *broker) committed(ctx context.Context, group string, q client.Queue) (*int64, error) {
	offset, err := b.offset(ctx, with(q.Request(wire.QueryConsumerOffset), client.Fields{"consumerGroup": group, "setZeroIfNotFound": "false"}))
	if client.HasCode(err, wire.NotFound) {
		return nil, nil
	}
	return &offset, err
}

func (b *broker) commit(ctx context.Context, group string, q client.Queue, offset int64) error {
	_, err := b.do(ctx, with(q.Request(wire.UpdateConsumerOffset), client.Fields{"consumerGroup": group, "commitOffset": fmt.Sprint(offset)}))
	return err
}

func request(code int, fields client.Fields) client.Request {
	return client.Request{Header: wire.Header{Code: code}, Fields: fields}
}

func with(r client.Request, more client.Fields) client.Request {
	maps.Copy(r.Fields, more)
	return r
}

// bareKey finds the broker ids that Apache's name server writes without quotes.
var bareKey = regexp.MustCompile(`([{,])(\d+):"`)

func decode[T any](response *wire.Command, err error) (T, error) {
	var body T
	if err != nil {
		return body, err
	}
	text := response.Body
	if !json.Valid(text) { // In a valid body, what looks like such a key is the end of a client's text.
		text = bareKey.ReplaceAll(text, []byte(`$1"$2":"`))
	}
	if err := json.Unmarshal(text, &body); err != nil {
		return body, fmt.Errorf("a response's body cannot be read: %w", err)
	}
	return body, nil
}

// decodeQueues reads a response with a value for each queue, in the order of topic and queue.
func decodeQueues[T any](response *wire.Command, err error) (wire.QueueTable[T], error) {
	if err != nil {
		return nil, err
	}
	table, err := wire.ParseQueueTable[T](response.Body, "offsetTable")
	slices.SortFunc(table, func(a, b wire.QueueRow[T]) int {
		return cmp.Or(cmp.Compare(a.Queue.Topic, b.Queue.Topic), cmp.Compare(a.Queue.ID, b.Queue.ID))
	})
	return table, err
}

// withDetails asks uringmq's brokers for what they add to a response.
func withDetails(r client.Request) client.Request {
	return with(r, client.Fields{wire.FieldDetails: "true"})
}

// decodeMember reads the value after key in a body that is not JSON as a whole. It is nil if the body has none.
func decodeMember[T any](response *wire.Command, key string) (value *T, err error) {
	if _, rest, found := bytes.Cut(response.Body, []byte(key)); found {
		if err := json.NewDecoder(bytes.NewReader(rest)).Decode(&value); err != nil {
			return nil, fmt.Errorf("a response's body cannot be read: %w", err)
		}
	}
	return value, nil
}

// A QueueRef names one queue of the cluster.
type QueueRef struct {
	Topic  string `json:"topic"`
	Broker string `json:"broker"`
	Queue  int    `json:"queue"`
}

func (p QueueRef) queue() client.Queue { return client.Queue{Topic: p.Topic, ID: p.Queue} }
