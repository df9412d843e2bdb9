//go:build system

package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/child"
)

// As in a compose file: the files name no address, and the name server is in the environment.
func TestSystemAFileWithoutAnAddressServesOtherHosts(t *testing.T) {
	if !ownNetwork(t) {
		return
	}
	const hostAddress, namesrv = "10.9.0.2", outerAddress + ":9876"
	for _, words := range []string{"link add v0 type veth peer name v1", "address add " + hostAddress + "/24 dev v0", "link set v0 up"} {
		if output, err := exec.Command("ip", strings.Fields(words)...).CombinedOutput(); err != nil {
			t.Fatalf("ip %s: %v: %s", words, err, output)
		}
	}
	start(t, exec.Command("uringmq", "namesrv", "--listen", namesrv, "--allow-anonymous"))
	serve := func(text string, flags ...string) *exec.Cmd {
		command := serveFile(t, text, flags...)
		command.Env = append(command.Env, "NAMESRV_ADDR="+namesrv)
		return command
	}
	const masterFile = "brokerName=b\nbrokerId=0\nbrokerRole=ASYNC_MASTER\nflushDiskType=ASYNC_FLUSH\n"
	if _, err := child.Start(t.Context(), serve(masterFile)); err == nil || !strings.Contains(err.Error(), "--allow-anonymous") {
		t.Fatalf("a start without authentication gave %v", err)
	}
	master := start(t, serve(masterFile, "--allow-anonymous"))
	if !strings.Contains(master.Log(), "the routes have "+hostAddress) {
		t.Errorf("the log lacks the address:\n%s", master.Log())
	}
	// Both are on one host, and neither file has a port for HTTP.
	start(t, serve("brokerName=b\nbrokerId=1\nbrokerRole=SLAVE\nlistenPort=10921\n", "--allow-anonymous"))
	awaitCopy(t, hostAddress+":10911", hostAddress+":10921")
	response, err := dial(t, namesrv).Do(t.Context(), client.Request{Header: wire.Header{Code: wire.GetRoute}, Fields: client.Fields{"topic": "orders"}})
	must(t, err)
	if !strings.Contains(string(response.Body), hostAddress+":10911") {
		t.Errorf("the route is %s", response.Body)
	}
}
