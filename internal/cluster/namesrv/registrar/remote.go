package registrar

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	callTimeout = 3 * time.Second
	// nodeTimeout is how long a name server is asked to keep a node that it does not hear from.
	nodeTimeout = 3 * registerInterval
	// maxBody leaves a frame room for its header.
	maxBody = wire.MaxFrameSize - 4<<10
	// topicJSON is the most that a topic takes in a body, besides twice its name.
	topicJSON = 80
	// maxPartTopics keeps a name server's work on one frame well within callTimeout.
	maxPartTopics = 100_000
)

// A remote is the connection to one name server, which keeps the node only
// while it is open. A nil remote is never down, and never lost.
type remote struct {
	address string
	caller  *identity.Identity
	conn    *client.Conn
	// registered is the node as it was last sent, without its topics.
	registered *wire.Registration
	// inSync says that the name server has all the topics that were sent, and takes changes. Apache's never says so.
	inSync bool
}

func (n *remote) isDown() bool { return n != nil && n.conn == nil }

func (n *remote) lost() <-chan struct{} {
	if n == nil || n.conn == nil {
		return nil
	}
	return n.conn.Done()
}

func (n *remote) disconnect() {
	if n != nil && n.conn != nil {
		n.conn.Close()
		n.conn, n.inSync = nil, false
	}
}

// A response is what a name server says of a registration that it has taken.
type response struct {
	master wire.Node
	// rival is the address of a node that it has refused.
	rival  string
	inSync bool
	// unrouted says why some topics got no route.
	unrouted string
}

// register sends r in as many frames as its topics need.
func (n *remote) register(ctx context.Context, r *wire.Registration, store string, onlyChanges bool) (all response, err error) {
	n.registered = &wire.Registration{Broker: r.Broker, ID: r.ID, Node: r.Node}
	if onlyChanges {
		return n.send(ctx, r, store, wire.ChangesPart)
	}
	parts := split(r.Topics)
	if len(parts) == 1 {
		return n.send(ctx, r, store, "")
	}
	for i, topics := range parts {
		part, kind := *r, wire.MiddlePart
		switch i {
		case 0:
			kind = wire.FirstPart
		case len(parts) - 1:
			kind = wire.LastPart
		}
		// Apache's name server skips the topics of a version that it has just seen.
		part.Topics, part.Version.Timestamp = topics, r.Version.Timestamp+int64(i)
		last, err := n.send(ctx, &part, store, kind)
		if err != nil {
			return all, err
		}
		last.rival, last.unrouted = cmp.Or(last.rival, all.rival), cmp.Or(last.unrouted, all.unrouted)
		all = last
	}
	return all, nil
}

// split divides topics into tables that each fit in a frame.
func split(topics map[string]wire.RegisteredTopic) (parts []map[string]wire.RegisteredTopic) {
	size := 0
	for name, topic := range topics {
		size += sizeOf(name, topic)
	}
	if size <= maxBody && len(topics) <= maxPartTopics {
		return append(parts, topics)
	}
	var part map[string]wire.RegisteredTopic
	for name, topic := range topics {
		size += sizeOf(name, topic)
		if part == nil || size > maxBody || len(part) == maxPartTopics {
			part, size = map[string]wire.RegisteredTopic{}, sizeOf(name, topic)
			parts = append(parts, part)
		}
		part[name] = topic
	}
	return parts
}

func sizeOf(name string, topic wire.RegisteredTopic) int {
	if topic.SysFlag != 0 {
		return topicJSON + 2*len(name) + len(`,"topicSysFlag":-2147483648`)
	}
	return topicJSON + 2*len(name)
}

// send makes one request. Without a part, r has all the topics.
func (n *remote) send(ctx context.Context, r *wire.Registration, store, part string) (response, error) {
	fields := client.Fields{
		"haServerAddr": r.ReplicaAddress, "heartbeatTimeoutMillis": strconv.FormatInt(nodeTimeout.Milliseconds(), 10),
		"compressed": "false", wire.FieldAllTopics: strconv.FormatBool(part == ""), wire.FieldPart: part, wire.FieldStore: store,
		// Without this field Apache's name server takes no topics from a slave that is alone.
		"enableActingMaster": "false",
	}
	maps.Copy(fields, nodeFields(r.Cluster, r.Broker, r.Address, r.ID))
	got, err := n.call(ctx, client.Request{Header: wire.Header{Code: wire.RegisterBroker}, Fields: fields, Body: wire.AppendJSON(nil, r)})
	if err != nil {
		return response{}, err
	}
	return response{
		master: wire.Node{Address: string(got.Field("masterAddr")), ReplicaAddress: string(got.Field("haServerAddr"))},
		rival:  string(got.Field(wire.FieldRival)), inSync: got.Is(wire.FieldInSync, "true"), unrouted: string(got.Field(wire.FieldUnrouted)),
	}, nil
}

// unregister looks first, because Apache's 4.9 removes whichever node has the id.
func (n *remote) unregister(ctx context.Context) {
	defer n.disconnect() // if a call fails, the end of the connection says the same
	if n.conn == nil || n.registered == nil {
		return
	}
	own := n.registered
	if listed, err := n.nodes(ctx, own.Broker); err == nil && listed.Addresses[own.ID] == own.Address {
		_ = n.evict(ctx, listed, own.ID)
	}
}

// bareKey finds the broker ids that Apache's name server writes without quotes.
var bareKey = regexp.MustCompile(`([{,])(\d+):"`)

func quoteKeys(body []byte) []byte { return bareKey.ReplaceAll(body, []byte(`$1"$2":"`)) }

func (n *remote) nodes(ctx context.Context, broker string) (wire.BrokerData, error) {
	response, err := n.call(ctx, client.Request{Header: wire.Header{Code: wire.GetClusterInfo}})
	if err != nil {
		return wire.BrokerData{}, err
	}
	var info struct {
		Brokers map[string]wire.BrokerData `json:"brokerAddrTable"`
	}
	if err := json.Unmarshal(quoteKeys(response.Body), &info); err != nil {
		return wire.BrokerData{}, fmt.Errorf("the list of brokers cannot be read: %w", err)
	}
	return info.Brokers[broker], nil
}

func (n *remote) evict(ctx context.Context, nodes wire.BrokerData, id int64) error {
	fields := nodeFields(nodes.Cluster, nodes.Name, nodes.Addresses[id], id)
	_, err := n.call(ctx, client.Request{Header: wire.Header{Code: wire.UnregisterBroker}, Fields: fields})
	return err
}

func nodeFields(cluster, broker, address string, id int64) client.Fields {
	return client.Fields{"clusterName": cluster, "brokerName": broker, "brokerAddr": address, "brokerId": strconv.FormatInt(id, 10)}
}

func (n *remote) call(ctx context.Context, request client.Request) (response *wire.Command, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if n.conn == nil {
		if n.conn, err = client.DialAs(ctx, n.caller, n.address); err != nil {
			return nil, err
		}
	}
	defer context.AfterFunc(ctx, n.conn.Close)() // a write to a stalled peer does not heed ctx
	if response, err = n.conn.Do(ctx, request); err != nil && !errors.As(err, new(*wire.Error)) {
		n.disconnect()
	}
	return response, err
}
