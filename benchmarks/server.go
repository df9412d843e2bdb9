package benchmarks

import (
	"context"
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

func (s server) deleteTopic(ctx context.Context, code int, topic string) error {
	err := s.withConn(ctx, func(conn *client.Conn) error {
		_, err := conn.Do(ctx, client.Request{Header: wire.Header{Code: code}, Fields: client.Fields{"topic": topic}})
		return err
	})
	if err != nil {
		return fmt.Errorf("the topic %s is left behind: %w", topic, err)
	}
	return nil
}
