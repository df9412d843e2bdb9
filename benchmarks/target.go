package benchmarks

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

// findTarget takes the name server's first master. If the user named no topic, the subject's stop deletes those that it made.
func (l launcher) findTarget(ctx context.Context) (*subject, error) {
	cluster, err := admin.Open(ctx, l.config.Identity, l.config.Target, func(string) {}) // one master is enough
	if err != nil {
		return nil, err
	}
	address := cluster.FirstMaster()
	cluster.Close()
	l.topic = cmp.Or(l.config.Topic, "uringmq-bench-"+rand.Text()[:8])
	s, err := l.brokerAt(ctx, address, func() error {
		if l.config.Topic != "" {
			return nil
		}
		ctx, topics := context.WithoutCancel(ctx), load.NameTopics(l.topic, l.topics)
		return errors.Join(server{l.config.Identity, address}.deleteTopics(ctx, wire.DeleteTopic, topics), server{l.config.Identity, l.config.Target}.deleteTopics(ctx, wire.DeleteRoute, topics))
	})
	s.process = proc.Process(l.config.TargetPid)
	return s, err
}
