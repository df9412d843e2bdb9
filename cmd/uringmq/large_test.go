package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

func TestTheToolsHandleABodyThatAFileAllows(t *testing.T) {
	t.Parallel()
	dir, body := t.TempDir(), strings.Repeat("x", 5<<20)
	broker := start(t, serveCommandOn(dir, "--config", harness.WriteFile(t, "maxMessageSize=5242880\n")))
	run := func(args ...string) string {
		command := exec.Command("uringmq", args...)
		command.Stdin = strings.NewReader(body)
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v: %.300s", args, err, output)
		}
		return string(output)
	}
	for range 2 {
		run("send", "orders", "--key", "k", "--namesrv", broker.Namesrv)
	}
	if found := run("find", "k", "--topic", "orders", "--json", "--namesrv", broker.Namesrv); !strings.Contains(found, body) || !strings.Contains(found, "may have more") {
		t.Errorf("find gave %.300s", found)
	}
	must(t, broker.Stop())
	run("verify", "--dir", dir)
	if count := strings.Count(run("dump", "--dir", dir), body); count != 2 {
		t.Errorf("dump has the body %d times", count)
	}
}
