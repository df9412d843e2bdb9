package registrar

import (
	"context"

	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// builtin is the directory of the name server in this process.
type builtin struct{ local *namesrv.Local }

func (b builtin) nodes(_ context.Context, broker string) (wire.BrokerData, error) {
	return b.local.Nodes(broker), nil
}

func (b builtin) evict(_ context.Context, nodes wire.BrokerData, id int64) error {
	b.local.Evict(nodes.Name, nodes.Addresses[id])
	return nil
}
