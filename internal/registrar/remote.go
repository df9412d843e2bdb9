package registrar

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	// identity is the fields that named the node on conn.
	identity client.Fields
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

func (n *remote) register(ctx context.Context, r *remoting.Registration) (master remoting.Node, err error) {
	body := remoting.AppendJSON(nil, r)
	if len(body) > maxBody {
		return master, fmt.Errorf("the broker's %d topics take %d bytes, more than a frame holds", len(r.Topics), len(body))
	}
	n.identity = client.Fields{"clusterName": r.Cluster, "brokerName": r.Broker, "brokerAddr": r.Address, "brokerId": strconv.FormatInt(r.ID, 10)}
	fields := client.Fields{
		"haServerAddr": r.ReplicaAddress, "heartbeatTimeoutMillis": strconv.FormatInt(silence.Milliseconds(), 10),
		"compressed": "false", remoting.FieldAllTopics: "true",
		// Without this field Apache's name server takes no topics from a slave that is alone.
		"enableActingMaster": "false",
	}
	maps.Copy(fields, n.identity)
	response, err := n.call(ctx, client.Request{Header: remoting.Header{Code: remoting.RegisterBroker}, Fields: fields, Body: body})
	if err != nil {
		return master, err
	}
	return remoting.Node{Address: string(response.Field("masterAddr")), ReplicaAddress: string(response.Field("haServerAddr"))}, nil
}

func (n *remote) unregister(ctx context.Context) {
	if n.conn != nil {
		// If this fails, the end of the connection says the same.
		_, _ = n.call(ctx, client.Request{Header: remoting.Header{Code: remoting.UnregisterBroker}, Fields: n.identity})
		n.hangUp()
	}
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
