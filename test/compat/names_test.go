//go:build system && !race

package compat

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
)

// Apache's name server gives a name to whoever registered last.
func TestSystemANameAtApachesNameServer(t *testing.T) {
	for _, version := range []string{broker4, java5} {
		t.Run(version, func(t *testing.T) {
			namesrvJars, brokerJars := stock.Jars(t, "rocketmq-namesrv", version), stock.Jars(t, "rocketmq-broker", version)
			harness.Isolate(t) // 4.9 listens on every address
			s := &deployment{namesrv: "127.0.0.1:9876", broker: "127.0.0.1:10911"}
			startApacheServer(t, s, namesrvJars, "namesrv.NamesrvStartup", "listenPort=9876")
			names, err := client.Dial(t.Context(), s.namesrv)
			must(t, err)
			defer names.Close()
			masterAddress := regexp.MustCompile(`"brokerAddrs":\{"?0"?:"([^"]+)"`)
			master := func() string {
				response, err := names.Do(t.Context(), client.Request{Header: wire.Header{Code: wire.GetClusterInfo}})
				must(t, err)
				if match := masterAddress.FindSubmatch(response.Body); match != nil {
					return string(match[1])
				}
				return ""
			}
			serve := func(dir string) (*child.Process, error) {
				process, err := child.Start(t.Context(), child.Command(executable, dir, "--segment-size", "1MiB", "--namesrv", s.namesrv))
				if err == nil {
					t.Cleanup(process.Kill)
				}
				return process, err
			}
			staysWith := func(holder string) {
				t.Helper()
				harness.Eventually(t, "the master is "+holder, func() bool { return master() == holder })
				if _, err := serve(t.TempDir()); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("live broker at %q", holder)) {
					t.Fatalf("a second broker got %v", err)
				}
				if got := master(); got != holder {
					t.Fatalf("the second broker left the master %q", got)
				}
			}

			theirs := startApacheBroker(t, s, brokerJars)
			staysWith(s.broker)
			must(t, theirs.Process.Signal(syscall.SIGKILL))

			dir := t.TempDir()
			for range 2 { // each time on another port
				ours, err := serve(dir)
				must(t, err)
				staysWith(ours.Broker)
				ours.Kill()
			}

			// A second broker that registered while the first was not listed must give the name back.
			first, err := serve(dir)
			must(t, err)
			harness.Eventually(t, "the first has the name", func() bool { return master() == first.Broker })
			must(t, first.Signal(syscall.SIGSTOP))
			time.Sleep(time.Second) // ages that differ by less than one broker may take to ask another can be a tie
			harness.Eventually(t, "the name is free", func() bool {
				_, err := names.Do(t.Context(), client.Request{Header: wire.Header{Code: wire.UnregisterBroker}, Fields: client.Fields{
					"clusterName": node.DefaultCluster, "brokerName": node.DefaultBrokerName, "brokerAddr": first.Broker, "brokerId": "0",
				}})
				return err == nil && master() == ""
			})
			second, err := serve(t.TempDir())
			must(t, err)
			must(t, first.Signal(syscall.SIGCONT))
			// Both would next register 10 s from now, and the second can undo what the first does at the same moment.
			// So new topics bring the first one's turn forward.
			conn, err := client.Dial(t.Context(), first.Broker)
			must(t, err)
			defer conn.Close()
			topics := 0
			harness.Eventually(t, "the second broker stops", func() bool {
				if master() != first.Broker {
					topics++
					must(t, conn.CreateTopic(t.Context(), fmt.Sprint("t", topics), 1))
				}
				return strings.Contains(second.Log(), "cannot be broker-a")
			})
			staysWith(first.Broker)
		})
	}
}
