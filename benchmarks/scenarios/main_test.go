// Package scenarios measures a broker in situations that `uringmq bench` does not cover.
// Each benchmark runs its scenario once, so give -benchtime 1x, as `make bench-scale` does.
package scenarios

import (
	"flag"
	"os/exec"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

// fillArgument makes the test binary run fillAndDie.
const fillArgument = "fill-and-die"

var (
	executable string
	must       = harness.Must
)

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Arg(0) == fillArgument {
		panic(fillAndDie(flag.Arg(1), flag.Arg(2)))
	}
	if flag.Lookup("test.bench").Value.String() == "" { // there is then no need to build the command
		m.Run()
		return
	}
	harness.RunWithExecutable(m, &executable)
}

func start(t testing.TB, command *exec.Cmd) *child.Process {
	t.Helper()
	process, err := child.Start(t.Context(), command)
	must(t, err)
	t.Cleanup(process.Kill)
	return process
}

func dial(t testing.TB, address string) *client.Conn {
	conn, err := client.Dial(t.Context(), address)
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}
