package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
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
	harness.AcceptVolatile()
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
//	giveup TOPIC BODY...  send transactions, and let their checks run out
//	spoil FILE TEXT   change the first byte of TEXT where it is in FILE
func TestScripts(t *testing.T) {
	type broker struct{}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Values[broker{}] = new(*child.Process)
			env.Setenv(harness.AllowVolatile, "true")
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
			"giveup": giveUp,
			"spoil": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Replace(ts.ReadFile(args[0]), args[1], "?"+args[1][1:], 1)), 0o600))
			},
		},
	})
}

func TestLinesAsUsersSaveThem(t *testing.T) {
	for _, input := range []string{"a\n 中 \n", "\ufeffa\r\n\r\n 中 ", "\xff\xfea\x00\r\x00\n\x00 \x00\x2d\x4e \x00"} {
		var lines []string
		err := eachLine(strings.NewReader(input), func(line []byte) error {
			lines = append(lines, string(line))
			return nil
		})
		if got := strings.Join(lines, "|"); err != nil || got != "a| 中 " {
			t.Errorf("%q: got %q, %v", input, got, err)
		}
	}
	if err := eachLine(strings.NewReader("\n"+strings.Repeat("x", 8<<20)), nil); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("an overlong line gave %v", err)
	}
}

func TestBodiesCannotCommandATerminal(t *testing.T) {
	for body, want := range map[string]string{`say "你好"`: `say "你好"`, "a\nb": `"a\nb"`, "\x1b[2J": `"\x1b[2J"`, "\xff": `"\xff"`} {
		if got := asText(body); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
