package benchmarks

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A server is a broker or a name server. Each request takes a new connection, since an idle one would be closed.
type server struct {
	id      *identity.Identity
	address string
}

func (s server) withConn(ctx context.Context, use func(*client.Conn) error) error {
	conn, err := client.DialAs(ctx, s.id, s.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

func (s server) counters(ctx context.Context) (u usage, err error) {
	err = s.withConn(ctx, func(conn *client.Conn) error {
		info, err := conn.RuntimeInfo(ctx)
		number := func(name string) int64 {
			n, _ := strconv.ParseInt(info[name], 10, 64) // only uringmq has these
			return n
		}
		u = usage{
			backend: info["uringmqBackend"], syncs: number("uringmqSyncs"),
			logBytes: number("uringmqBytesWritten"), peakUnsynced: number("uringmqPeakUnsyncedBytes"),
		}
		return err
	})
	return u, err
}

func (s server) createTopics(ctx context.Context, topics []string, queues int) error {
	return s.withConn(ctx, func(conn *client.Conn) error {
		for _, topic := range topics {
			// RocketMQ saves and registers all its topics anew for each that is made.
			if hasTopic(ctx, conn, topic, queues) {
				continue
			}
			if err := conn.CreateTopic(ctx, topic, queues); err != nil {
				return err
			}
		}
		return nil
	})
}

// hasTopic reports whether the broker is known to have the topic just as it would be made.
func hasTopic(ctx context.Context, conn *client.Conn, topic string, queues int) bool {
	const readAndWrite = 6
	var config struct{ ReadQueueNums, WriteQueueNums, Perm int }
	response, err := conn.Do(ctx, client.Request{Header: wire.Header{Code: wire.GetTopicConfig}, Fields: client.Fields{"topic": topic}})
	if err == nil {
		err = json.Unmarshal(response.Body, &config)
	}
	return err == nil && config.ReadQueueNums == queues && config.WriteQueueNums == queues && config.Perm == readAndWrite
}

func (s server) deleteTopics(ctx context.Context, code int, topics []string) error {
	err := s.withConn(ctx, func(conn *client.Conn) error {
		for ; len(topics) > 0; topics = topics[1:] {
			if _, err := conn.Do(ctx, client.Request{Header: wire.Header{Code: code}, Fields: client.Fields{"topic": topics[0]}}); err != nil {
				return err
			}
		}
		return nil
	})
	switch {
	case err == nil:
		return nil
	case len(topics) > 1:
		return fmt.Errorf("the topics %s to %s are left behind: %w", topics[0], topics[len(topics)-1], err)
	default:
		return fmt.Errorf("the topic %s is left behind: %w", topics[0], err)
	}
}
