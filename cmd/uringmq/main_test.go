package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

// programs are what the test binary can stand in for, on PATH, under these names.
var programs = map[string]func(){"uringmq": main}

func TestMain(m *testing.M) { testscript.Main(suite{m}, programs) }

// A suite runs only in the tests' own process, and not in the programs.
type suite struct{ m *testing.M }

func (s suite) Run() int {
	harness.PrepareEnvironment()
	// The tests mostly wait for the disk and for child processes, so more of them fit than there are cores. -parallel still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(runtime.GOMAXPROCS(0), 4))); err != nil {
		panic(err)
	}
	return s.m.Run()
}

// serveCommandOn returns the command for a broker with small segments.
func serveCommandOn(dir string, flags ...string) *exec.Cmd {
	return child.Command("uringmq", dir, append([]string{"--segment-size", "16MiB"}, flags...)...)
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

// TestScripts runs the sessions in testdata, which have these commands beside testscript's own:
//
//	serve [FLAG...]   start a broker on the directory data, and set $NAMESRV and $BROKER
//	term              stop it with SIGTERM, and expect status 0
//	join GROUP TOPIC  keep a member of GROUP connected
//	delay TOPIC SECONDS BODY  send a timer
//	giveup TOPIC BODY...  send transactions, and let their checks run out
//	spoil FILE TEXT   change the first byte of TEXT where it is in FILE
func TestScripts(t *testing.T) {
	t.Parallel()
	type broker struct{}
	certificates := harness.NewCertificates(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Values[broker{}] = new(*child.Process)
			env.Setenv(harness.AllowVolatile, "true")
			env.Setenv(harness.GRPCListen, "127.0.0.1:0")
			env.Vars = append(env.Vars, "CA="+certificates.CA, "CERT="+certificates.Cert, "KEY="+certificates.Key)
			env.Setenv("CONTROLS", "\t\x1b[2J\u009b")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": func(ts *testscript.TestScript, _ bool, flags []string) {
				process, err := child.Start(context.Background(), serveCommandOn(ts.MkAbs("data"), flags...))
				ts.Check(err)
				ts.Defer(process.Kill)
				ts.Setenv("NAMESRV", process.Namesrv)
				ts.Setenv("BROKER", process.Broker)
				*ts.Value(broker{}).(**child.Process) = process
			},
			"term": func(ts *testscript.TestScript, _ bool, _ []string) {
				process := *ts.Value(broker{}).(**child.Process)
				ts.Check(process.Stop())
				_, err := fmt.Fprint(ts.Stderr(), process.Log())
				ts.Check(err)
			},
			"join":   joinGroup,
			"delay":  sendTimer,
			"giveup": giveUp,
			"spoil": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Replace(ts.ReadFile(args[0]), args[1], "?"+args[1][1:], 1)), 0o600))
			},
		},
	})
}
