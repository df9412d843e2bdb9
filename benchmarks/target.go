package benchmarks

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/admin"
)

// findTarget takes the name server's first master. A topic that it had to name itself, it deletes at the end.
func (t *trial) findTarget(ctx context.Context) (*subject, error) {
	cluster, err := admin.Open(ctx, t.Identity, t.Target, func(string) {}) // one master is enough
	if err != nil {
		return nil, err
	}
	address := cluster.FirstMaster()
	cluster.Close()
	t.report.Target = "The broker at " + address
	topic := cmp.Or(t.Topic, "uringmq-bench-"+rand.Text()[:8])
	s, err := t.brokerAt(ctx, address, topic, func() error {
		if t.Topic != "" {
			return nil
		}
		ctx := context.WithoutCancel(ctx)
		return errors.Join(t.deleteTopic(ctx, address, wire.DeleteTopic, topic), t.deleteTopic(ctx, t.Target, wire.DeleteRoute, topic))
	})
	s.process = proc.Process(t.TargetPid)
	return s, err
}

func (t *trial) deleteTopic(ctx context.Context, address string, code int, topic string) error {
	err := t.withConn(ctx, address, func(conn *client.Conn) error {
		_, err := conn.Do(ctx, client.Request{Header: wire.Header{Code: code}, Fields: client.Fields{"topic": topic}})
		return err
	})
	if err != nil {
		return fmt.Errorf("the topic %s is left behind: %w", topic, err)
	}
	return nil
}
