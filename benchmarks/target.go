package benchmarks

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

// findTarget takes the name server's first master. If the user named no topic, the subject's stop deletes the one that it made.
func (l launcher) findTarget(ctx context.Context) (*subject, error) {
	cluster, err := admin.Open(ctx, l.config.Identity, l.config.Target, func(string) {}) // one master is enough
	if err != nil {
		return nil, err
	}
	address := cluster.FirstMaster()
	cluster.Close()
	topic := cmp.Or(l.config.Topic, "uringmq-bench-"+rand.Text()[:8])
	s, err := l.brokerAt(ctx, address, topic, func() error {
		if l.config.Topic != "" {
			return nil
		}
		ctx := context.WithoutCancel(ctx)
		return errors.Join(server{l.config.Identity, address}.deleteTopic(ctx, wire.DeleteTopic, topic), server{l.config.Identity, l.config.Target}.deleteTopic(ctx, wire.DeleteRoute, topic))
	})
	s.process = proc.Process(l.config.TargetPid)
	return s, err
}
