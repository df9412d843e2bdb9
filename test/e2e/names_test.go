package e2e

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// A claimant is a node that is starting as broker-a.
type claimant struct {
	t     *testing.T
	log   *logBuffer
	ready chan node.Addresses
	done  chan struct{}
	err   error
}

func claim(t *testing.T, dir string, namesrvs ...string) *claimant {
	return claimAsking(t, dir, 0, namesrvs...)
}

// claimAsking is claim with the time for which the node waits for another of its name.
func claimAsking(t *testing.T, dir string, askTimeout time.Duration, namesrvs ...string) *claimant {
	c := &claimant{t: t, log: new(logBuffer), ready: make(chan node.Addresses, 1), done: make(chan struct{})}
	config := node.OnFreePorts(dir, store.Options{SegmentSize: 1 << 20})
	config.NamesrvListen, config.Namesrvs, config.RetryInterval, config.AskTimeout = "", namesrvs, 50*time.Millisecond, askTimeout
	config.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(t.Output(), c.log), nil))
	config.Ready = func(at node.Addresses) { c.ready <- at }
	go func() {
		defer close(c.done)
		c.err = node.Run(t.Context(), config)
	}()
	t.Cleanup(func() { <-c.done })
	return c
}

// outcome returns the node's address once it is ready, or "" if it stops first.
func (c *claimant) outcome() string {
	select {
	case at := <-c.ready:
		return at.Broker.String()
	case <-c.done:
		return ""
	}
}

func (c *claimant) hasStopped() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *claimant) stopsFor(holder string) {
	c.t.Helper()
	harness.Eventually(c.t, "the node stops", c.hasStopped)
	if c.err == nil || !strings.Contains(c.err.Error(), holder) || !strings.Contains(c.err.Error(), "--broker-name") {
		c.t.Errorf("it stopped with %v, and should name %s", c.err, holder)
	}
}

func (c *claimant) isRejectedFor(holder *fixture) {
	c.t.Helper()
	if c.outcome() != "" {
		c.t.Fatal("the node took a live broker's name")
	}
	c.stopsFor(holder.at.Broker.String())
}

func TestNoBrokerTakesALiveBrokersName(t *testing.T) {
	t.Parallel()
	names, _ := startNamesrv(t, "127.0.0.1:0")
	a := newFixture(t, store.Options{})
	claim(t, t.TempDir(), a.at.Namesrv.String()).isRejectedFor(a)
	awaitShares(t, a.at.Namesrv, "t", a)

	a.Close()
	must(t, a.stop())
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(a.config.Dir)))
	a.config.NamesrvListen, a.config.Namesrvs = "", []string{names.String()}
	a.start()
	claim(t, t.TempDir(), names.String()).isRejectedFor(a)
	claim(t, copied, names.String()).isRejectedFor(a)
	awaitShares(t, names, "t", a)

	a.restart() // It gets another port.
	awaitShares(t, names, "t", a)
}

func TestALiveSlaveKeepsTheNameForItsStore(t *testing.T) {
	t.Parallel()
	names, _ := startNamesrv(t, "127.0.0.1:0")
	master := joined(t, node.DefaultBrokerName, "", names)
	master.become(node.AsyncMaster, nil)
	slave := newSlave(master, store.Options{})
	master.awaitSlave()
	slave.config.Namesrvs = []string{names.String()}
	slave.restart()
	slave.redial()
	master.Close()
	must(t, master.stop())

	claim(t, t.TempDir(), names.String()).isRejectedFor(slave)
	master.start()
	awaitShares(t, names, "t", master)
	master.Close()
	must(t, master.stop())
	slave.become(node.AsyncMaster, nil)
	awaitShares(t, names, "t", slave)
}

func TestOfBrokersThatStartTogetherOneStays(t *testing.T) {
	t.Parallel()
	first, _ := startNamesrv(t, "127.0.0.1:0")
	second, _ := startNamesrv(t, "127.0.0.1:0")
	a, b := claim(t, t.TempDir(), first.String(), second.String()), claim(t, t.TempDir(), second.String(), first.String())
	harness.Eventually(t, "one of them stops", func() bool { return a.hasStopped() || b.hasStopped() })
	if a.hasStopped() {
		a, b = b, a
	}
	winner := a.outcome()
	if winner == "" {
		t.Fatalf("both stopped: %v; %v", a.err, b.err)
	}
	b.stopsFor(winner)
	for _, names := range []string{first.String(), second.String()} {
		awaitMaster(t, names, winner)
	}
}

func awaitMaster(t *testing.T, namesrv, address string) {
	t.Helper()
	conn, err := client.Dial(t.Context(), namesrv)
	must(t, err)
	defer conn.Close()
	harness.Eventually(t, "the master is "+address, func() bool {
		shares, err := conn.Route(t.Context(), wire.AutoCreateTopic)
		return err == nil && shares[0].Address == address
	})
}

func listenOnLoopback(t *testing.T) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	return listener
}

func TestANewcomerThatFillsARestartedNameServerFirstGivesWay(t *testing.T) {
	t.Parallel()
	// The name server has a port for each, so that the test decides who is first.
	oldPort, newPort, logger := listenOnLoopback(t), listenOnLoopback(t), slog.New(slog.NewTextHandler(t.Output(), nil))
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serve := func(ctx context.Context, port *net.TCPListener, names *namesrv.Server) {
		serving.Go(func() { server.Serve(ctx, port, server.Options{Logger: logger}, names.Open) })
	}
	beforeRestart, stop := context.WithCancel(t.Context())
	serve(beforeRestart, oldPort, namesrv.New(logger))
	const askTimeout = 500 * time.Millisecond
	old := claimAsking(t, t.TempDir(), askTimeout, oldPort.Addr().String()).outcome()
	awaitMaster(t, oldPort.Addr().String(), old)
	stop()
	serving.Wait()
	time.Sleep(askTimeout) // Ages that differ by less than a call takes are a tie, which either node may win.

	restarted := namesrv.New(logger)
	serve(t.Context(), newPort, restarted)
	newcomer := claimAsking(t, t.TempDir(), askTimeout, newPort.Addr().String())
	address := newcomer.outcome()
	awaitMaster(t, newPort.Addr().String(), address)
	conn, err := client.Dial(t.Context(), address)
	must(t, err)
	defer conn.Close()
	serve(t.Context(), oldPort, restarted)
	awaitMaster(t, newPort.Addr().String(), old)
	// The newcomer finds out at its next registration, which a new topic brings forward. It may stop before it responds.
	_ = conn.CreateTopic(t.Context(), "t", 1)
	newcomer.stopsFor(old)
	awaitMaster(t, newPort.Addr().String(), old)
}

func TestAMovedBrokerWaitsUntilItsOldAddressIsDropped(t *testing.T) {
	t.Parallel()
	names, _ := startNamesrv(t, "127.0.0.1:0")
	// A host that has died leaves its connection open, and responds to nothing.
	dead := listenOnLoopback(t).Addr().String()
	conn, err := client.Dial(t.Context(), names.String())
	must(t, err)
	defer conn.Close()
	_, err = conn.Do(t.Context(), request(wire.RegisterBroker, `{"topicConfigSerializeWrapper":{"topicConfigTable":{"TBW102":{},"t":{}}}}`,
		"clusterName", node.DefaultCluster, "brokerName", node.DefaultBrokerName, "brokerAddr", dead, "brokerId", "0"))
	must(t, err)

	moved := claimAsking(t, t.TempDir(), 50*time.Millisecond, names.String())
	harness.Eventually(t, "the node waits or is ready", func() bool { return moved.log.has("belongs to") || moved.log.has("msg=ready") })
	if moved.log.has("msg=ready") {
		t.Fatal("the node did not wait")
	}
	awaitMaster(t, names.String(), dead)
	conn.Close()
	awaitMaster(t, names.String(), moved.outcome())
}
