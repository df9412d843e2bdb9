package namesrv

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func TestAFullNameServerKeepsItsRoutesAndRefusesNewOnes(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	logger, routes, values := slog.New(slog.DiscardHandler), quota.New("routes", 64<<10), quota.New("values", 4<<10)
	s := New(logger)
	s.LimitMemory(routes, values)
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(ctx, listener, server.Options{Logger: logger}, s.Open) })
	defer func() {
		stop()
		serving.Wait()
		must(t, listener.Close())
	}()
	p := peer{t: t, address: listener.Addr().String()}.another()

	p.do(claimOf("x:1", 0, 0))
	many := []string{"t", "u"}
	for i := range 1000 {
		many = append(many, fmt.Sprint(i))
	}
	p.refuses(stock("x:1", 0, 0, many...), "no memory for the routes of new topics")
	ours := p.do(with(stock("x:1", 0, 0, many...), wire.FieldAllTopics, "true"))
	if !strings.Contains(string(ours.Field(wire.FieldUnrouted)), "48 KiB allowed") || !ours.Is(wire.FieldInSync, "false") {
		t.Errorf("a broker of uringmq's is told %q", ours.Field(wire.FieldUnrouted))
	}
	p.do(claimOf("y:1", 1, 0))
	p.routes("t", "map[0:x:1 1:y:1] 6")

	put := func(key string) []string {
		return []string{"namespace", "n", "key", key, "value", strings.Repeat("v", 3000)}
	}
	p.do(about(wire.PutKV, "", put("a")...))
	p.do(about(wire.PutKV, "", put("a")...))
	p.refuses(about(wire.PutKV, "", put("b")...), "no memory for the value")

	p.do(about(wire.DeleteKV, "", put("a")...))
	p.do(about(wire.UnregisterBroker, "x:1"))
	p.do(about(wire.UnregisterBroker, "y:1"))
	if routes.Used() != 0 || values.Used() != 0 {
		t.Errorf("an empty name server counts %d and %d bytes", routes.Used(), values.Used())
	}
}
