//go:build system && !race

package compat

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
)

func TestSystemApachesNameServerFollowsADrain(t *testing.T) {
	for _, version := range []string{broker4, java5} {
		t.Run(version, func(t *testing.T) {
			namesrvJars := stock.Jars(t, "rocketmq-namesrv", version)
			harness.Isolate(t) // 4.9 listens on every address
			s := &deployment{namesrv: "127.0.0.1:9876"}
			startApacheServer(t, s, namesrvJars, "namesrv.NamesrvStartup", "listenPort=9876")
			for _, name := range []string{"a", "b"} {
				process, err := child.Start(t.Context(), child.Command(executable, t.TempDir(), "--segment-size", "16MiB", "--namesrv", s.namesrv, "--broker-name", name))
				must(t, err)
				defer process.Kill()
				conn, err := client.Dial(t.Context(), process.Broker)
				must(t, err)
				defer conn.Close()
				must(t, conn.CreateTopic(t.Context(), "t", 1))
			}
			names, err := client.Dial(t.Context(), s.namesrv)
			must(t, err)
			defer names.Close()
			writable := func(want int) {
				harness.Eventually(t, "the route follows the brokers", func() bool {
					shares, _ := names.Route(t.Context(), "t")
					count := 0
					for _, share := range shares {
						if share.Writable {
							count++
						}
					}
					return len(shares) == 2 && count == want
				})
			}
			says := func(words string, args ...string) {
				out, _ := exec.Command(executable, append(args, "--namesrv", s.namesrv)...).CombinedOutput()
				if !strings.Contains(string(out), words) || strings.Contains(string(out), "warning") {
					t.Errorf("%v does not say %q:\n%s", args, words, out)
				}
			}
			writable(2)
			says("broker-name", "settings")
			says("it takes sends until", "drain", "b")
			writable(1)
			says("only writable one of topic t", "drain", "a")
			says("takes sends", "drain", "b", "--undo")
			writable(2)
		})
	}
}
