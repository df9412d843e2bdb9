package main

import (
	"encoding/json"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/drain"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

// sharedText is the output of a command that is still running.
type sharedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *sharedText) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(b)
}

func (s *sharedText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func TestABrokerIsDrainedThroughARestart(t *testing.T) {
	t.Parallel()
	namesrv, dir := start(t, exec.Command("uringmq", "namesrv", "--listen", "127.0.0.1:0")).Namesrv, t.TempDir()
	serve := func(name, dir string) *child.Process {
		return start(t, serveCommandOn(dir, "--namesrv", namesrv, "--broker-name", name))
	}
	a, b, names := serve("a", t.TempDir()), serve("b", dir), dial(t, namesrv)
	writable := func(want string) {
		t.Helper()
		harness.Eventually(t, "the writable brokers are "+want, func() bool {
			shares, _ := names.Route(t.Context(), orders.Topic)
			got := ""
			for _, share := range shares {
				if share.Writable {
					got += share.Broker
				}
			}
			return got == want
		})
	}
	says := func(wantOK bool, words string, args ...string) {
		t.Helper()
		if out, errOut, ok := runAt(t, namesrv, args...); ok != wantOK || !strings.Contains(out+errOut, words) {
			t.Fatalf("%v (status 0: %v) does not say %q:\n%s%s", args, ok, words, out, errOut)
		}
	}
	send := func() error {
		_, err := dial(t, b.Broker).Send(t.Context(), orders, nil, []byte("b"))
		return err
	}
	commit := func(offset string) {
		r := orders.Request(wire.UpdateConsumerOffset)
		r.Fields["consumerGroup"], r.Fields["commitOffset"] = "billing", offset
		_, err := dial(t, b.Broker).Do(t.Context(), r)
		must(t, err)
	}
	must(t, dial(t, b.Broker).CreateTopic(t.Context(), orders.Topic, 1))
	writable("b")
	says(false, `no broker "c", only "a, b"`, "drain", "c")
	says(false, "only writable one of topic orders", "drain", "b")
	says(false, "it is not being drained", "drain", "b", "--status")
	says(false, "warning: broker \"b\" is the only writable one", "drain", "b", "--force")
	says(true, "takes sends", "drain", "b", "--undo")
	must(t, dial(t, a.Broker).CreateTopic(t.Context(), orders.Topic, 1))
	writable("ab")
	says(true, "\nb  ", "settings")

	commit("0")
	says(false, "it takes sends until", "drain", "b")
	writable("a")
	must(t, send())
	says(false, "only writable one of topic orders", "drain", "a")
	says(false, "its drain goes on", "drain", "b", "--wait", "--timeout", "1ms")

	var out, progress sharedText
	waiting := exec.CommandContext(t.Context(), "uringmq", "drain", "b", "--grace", "0", "--wait", "--json", "--namesrv", namesrv)
	waiting.Stdout, waiting.Stderr = &out, &progress
	must(t, waiting.Start())
	harness.Eventually(t, "the command names the lag", func() bool { return strings.Contains(progress.String(), "lag orders billing (1): start the group's") })
	must(t, b.Stop())
	b = serve("b", dir)
	if err := send(); !client.HasCode(err, wire.NoPermission) {
		t.Fatalf("after the restart a send gives %v", err)
	}
	commit("1")
	var report admin.DrainReport
	if err := waiting.Wait(); err != nil || json.Unmarshal([]byte(out.String()), &report) != nil || !report.Safe || report.Phase != drain.Refusing {
		t.Fatalf("the wait ended with %v:\n%s%s", err, out.String(), progress.String())
	}
	says(true, "safe to retire", "drain", "b")
	says(true, "takes sends", "drain", "b", "--undo")
	writable("ab")
	must(t, send())
}
