package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// NodeSettings are what one master or slave runs with.
type NodeSettings struct {
	Broker  string `json:"broker"`
	ID      int64  `json:"id"`
	Address string `json:"address"`
	wire.Settings
}

// Settings calls use for each node that the name server lists under a broker's name or, if that is empty,
// under any. A node that fails does not hide the others.
func (c *Cluster) Settings(ctx context.Context, name string, use func(NodeSettings) error) (failure error) {
	listed, err := listBrokers(ctx, c.names)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(listed))
	if name != "" {
		if !slices.Contains(names, name) {
			return errNotListed(name, names)
		}
		names = []string{name}
	}
	for _, name := range names {
		addresses := listed[name].Addresses
		for _, id := range slices.Sorted(maps.Keys(addresses)) {
			node := &broker{name: name, address: addresses[id], id: c.id}
			settings, err := decode[wire.Settings](node.do(ctx, request(wire.GetSettings, nil)))
			if node.conn != nil {
				node.conn.Close()
			}
			if err != nil {
				failure = errors.Join(failure, fmt.Errorf("the node at %q: %w", node.address, explainOwnRequest(err)))
			} else if err := use(NodeSettings{name, id, node.address, settings}); err != nil {
				return err
			}
		}
	}
	return failure
}

func errNotListed(name string, listed []string) error {
	return fmt.Errorf("the name server lists no broker %q, only %.1000q", name, strings.Join(listed, ", "))
}

// explainOwnRequest is for the error of a request that only uringmq has.
func explainOwnRequest(err error) error {
	if client.HasCode(err, wire.UnknownRequest) {
		return fmt.Errorf("%w; it is Apache's broker, or an older uringmq", err)
	}
	return err
}
