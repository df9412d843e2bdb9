package registrar

import (
	"context"

	"github.com/uringmq/uringmq/internal/namesrv"
	"github.com/uringmq/uringmq/internal/remoting"
)

// builtin is the directory of the name server in this process.
type builtin struct{ local *namesrv.Local }

func (b builtin) nodes(_ context.Context, broker string) (remoting.BrokerData, error) {
	return b.local.Nodes(broker), nil
}

func (b builtin) evict(_ context.Context, nodes remoting.BrokerData, id int64) error {
	b.local.Evict(nodes.Name, nodes.Addresses[id])
	return nil
}
