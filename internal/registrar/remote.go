package registrar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/client"
	"github.com/uringmq/uringmq/internal/identity"
	"github.com/uringmq/uringmq/internal/remoting"
)

const (
	callTimeout = 3 * time.Second
	// silence is how long a name server is asked to keep a node that it does not hear from.
	silence = 3 * period
	// maxBody leaves a frame room for its header.
	maxBody = remoting.MaxFrameSize - 4<<10
)

// A remote is the connection to one name server, which keeps the node only
// while it is open. A nil remote is never down, and never lost.
type remote struct {
	address string
	caller  *identity.Identity
	conn    *client.Conn
	// registered is the node as it was last sent, without its topics.
	registered *remoting.Registration
}

func (n *remote) isDown() bool { return n != nil && n.conn == nil }

func (n *remote) lost() <-chan struct{} {
	if n == nil || n.conn == nil {
		return nil
	}
	return n.conn.Done()
}

func (n *remote) hangUp() {
	if n != nil && n.conn != nil {
		n.conn.Close()
		n.conn = nil
	}
}

// register also returns the address of a rival, if the name server has refused one.
func (n *remote) register(ctx context.Context, r *remoting.Registration, store string) (master remoting.Node, rival string, err error) {
	body := remoting.AppendJSON(nil, r)
	if len(body) > maxBody {
		return master, "", fmt.Errorf("the broker's %d topics take %d bytes, more than a frame holds", len(r.Topics), len(body))
	}
	n.registered = &remoting.Registration{Broker: r.Broker, ID: r.ID, Node: r.Node}
	fields := client.Fields{
		"haServerAddr": r.ReplicaAddress, "heartbeatTimeoutMillis": strconv.FormatInt(silence.Milliseconds(), 10),
		"compressed": "false", remoting.FieldAllTopics: "true", remoting.FieldStore: store,
		// Without this field Apache's name server takes no topics from a slave that is alone.
		"enableActingMaster": "false",
	}
	maps.Copy(fields, nodeFields(r.Cluster, r.Broker, r.Address, r.ID))
	response, err := n.call(ctx, client.Request{Header: remoting.Header{Code: remoting.RegisterBroker}, Fields: fields, Body: body})
	if err != nil {
		return master, "", err
	}
	master = remoting.Node{Address: string(response.Field("masterAddr")), ReplicaAddress: string(response.Field("haServerAddr"))}
	return master, string(response.Field(remoting.FieldRival)), nil
}

// unregister looks first, because Apache's 4.9 removes whichever node has the id.
func (n *remote) unregister(ctx context.Context) {
	defer n.hangUp() // if a call fails, the end of the connection says the same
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

func (n *remote) nodes(ctx context.Context, broker string) (remoting.BrokerData, error) {
	response, err := n.call(ctx, client.Request{Header: remoting.Header{Code: remoting.GetClusterInfo}})
	if err != nil {
		return remoting.BrokerData{}, err
	}
	var info struct {
		Brokers map[string]remoting.BrokerData `json:"brokerAddrTable"`
	}
	if err := json.Unmarshal(bareKey.ReplaceAll(response.Body, []byte(`$1"$2":"`)), &info); err != nil {
		return remoting.BrokerData{}, fmt.Errorf("the list of brokers cannot be read: %w", err)
	}
	return info.Brokers[broker], nil
}

func (n *remote) evict(ctx context.Context, nodes remoting.BrokerData, id int64) error {
	fields := nodeFields(nodes.Cluster, nodes.Name, nodes.Addresses[id], id)
	_, err := n.call(ctx, client.Request{Header: remoting.Header{Code: remoting.UnregisterBroker}, Fields: fields})
	return err
}

func nodeFields(cluster, broker, address string, id int64) client.Fields {
	return client.Fields{"clusterName": cluster, "brokerName": broker, "brokerAddr": address, "brokerId": strconv.FormatInt(id, 10)}
}

func (n *remote) call(ctx context.Context, request client.Request) (response *remoting.Command, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if n.conn == nil {
		if n.conn, err = client.DialAs(ctx, n.caller, n.address); err != nil {
			return nil, err
		}
	}
	defer context.AfterFunc(ctx, n.conn.Close)() // a write to a stalled peer does not heed ctx
	if response, err = n.conn.Do(ctx, request); err != nil && !errors.As(err, new(*remoting.Error)) {
		n.hangUp()
	}
	return response, err
}
