package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func startNamesrv(t *testing.T, address string) (at netip.AddrPort, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan netip.AddrPort, 1), make(chan error, 1)
	go func() {
		done <- node.RunNamesrv(ctx, address, node.Security{}, node.Defaults().Limits, slog.New(slog.NewTextHandler(t.Output(), nil)), func(at netip.AddrPort) { ready <- at })
	}()
	select {
	case at = <-ready:
	case err := <-done:
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(stop)
	return at, stop
}

// joined is a fixture that has no name server of its own.
func joined(t *testing.T, name, advertise string, namesrv fmt.Stringer) *fixture {
	f := newFixture(t, store.Options{})
	f.config.BrokerName, f.config.Advertise, f.config.NamesrvListen, f.config.Namesrvs = name, advertise, "", []string{namesrv.String()}
	f.restart()
	return f
}

func awaitShares(t *testing.T, namesrv fmt.Stringer, topic string, want ...*fixture) {
	t.Helper()
	conn, err := client.Dial(t.Context(), namesrv.String())
	must(t, err)
	defer conn.Close()
	harness.Eventually(t, fmt.Sprintf("%d brokers share %s", len(want), topic), func() bool {
		shares, _ := conn.Route(t.Context(), topic) // a topic that nobody has is an error
		same := len(shares) == len(want)
		for i := 0; same && i < len(want); i++ {
			same = shares[i].Broker == want[i].config.BrokerName && shares[i].Address == want[i].at.Broker.String()
		}
		return same
	})
}

func TestTwoBrokersShareATopic(t *testing.T) {
	names, stopNames := startNamesrv(t, harness.ReserveAddress(t))
	a, b := joined(t, "a", "", names), joined(t, "b", "", names)
	if a.at.Namesrv.IsValid() {
		t.Errorf("a name server of its own listens on %v", a.at.Namesrv)
	}
	awaitShares(t, names, "t", a, b)

	stopNames()
	_, err := b.Send(t.Context(), client.Queue{Topic: "new"}, nil, []byte("with no name server"))
	must(t, err)
	startNamesrv(t, names.String())
	awaitShares(t, names, "t", a, b)
	awaitShares(t, names, "new", b)

	b.do(request(wire.DeleteTopic, "", "topic", "new"))
	awaitShares(t, names, "new")
	a.Close()
	must(t, a.stop())
	awaitShares(t, names, "t", b)
}

func TestTheBuiltInNameServerTakesOtherBrokers(t *testing.T) {
	a := newFixture(t, store.Options{})
	b := joined(t, "broker-b", "", a.at.Namesrv)
	awaitShares(t, a.at.Namesrv, "t", a, b)
}

func TestRoutesAndRecordsCarryTheAdvertisedAddress(t *testing.T) {
	names, _ := startNamesrv(t, "127.0.0.1:0")
	f := joined(t, "a", "localhost:4660", names) // nothing dials it
	f.on(names).responds(request(wire.GetRoute, "", "topic", "t"), `{"0":"localhost:4660"}`)
	if id := f.send("", "x").ID; !strings.HasPrefix(id, "7F00000100001234") {
		t.Errorf("the message's id is %s", id)
	}
	f.config.Advertise = "127.0.0.2"
	f.restart()
	want := fmt.Sprint("127.0.0.2:", f.at.Broker.Port())
	f.on(names).responds(request(wire.GetRoute, "", "topic", "t"), want)
	f.responds(request(wire.GetBrokerConfig, ""), "brokerIP1=127.0.0.2\n", "namesrvAddr="+names.String())
}
