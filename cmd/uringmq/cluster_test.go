package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

func TestAKilledBrokerLeavesTheRoutes(t *testing.T) {
	t.Parallel()
	const anyPort = "127.0.0.1:0"
	names := start(t, exec.Command("uringmq", "namesrv", "--listen", anyPort))
	a := start(t, exec.Command("uringmq", "serve", "--dir", t.TempDir(), "--segment-size", "16MiB", "--listen", anyPort, "--http-listen", anyPort,
		"--namesrv", names.Namesrv+"; ", "--cluster", "east", "--broker-name", "a"))
	b := start(t, serveCommandOn(t.TempDir(), "--namesrv", names.Namesrv, "--cluster", "east", "--broker-name", "b"))
	if a.Namesrv != names.Namesrv || !strings.HasSuffix(b.Namesrv, ";"+names.Namesrv) {
		t.Errorf("the brokers' name servers are %s and %s", a.Namesrv, b.Namesrv)
	}
	conn := dial(t, names.Namesrv)
	brokers := func(want int) {
		harness.Eventually(t, "the routes follow the brokers", func() bool {
			shares, err := conn.Route(t.Context(), "east_REPLY_TOPIC")
			return err == nil && len(shares) == want && shares[want-1].Address == b.Broker
		})
	}
	brokers(2)
	a.Kill()
	brokers(1)
	conn.Close()
	must(t, b.Stop())
	must(t, names.Stop())
	if !strings.Contains(names.Log(), "it has unregistered") {
		t.Errorf("the broker that stopped did not unregister: %s", names.Log())
	}
}
