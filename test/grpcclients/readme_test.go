//go:build system && !race

package grpcclients

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

var readmeProgram = regexp.MustCompile("(?s)```python\n(.*?)```")

// readme runs the README's Python program against a broker that is given no flag.
func readme(t *testing.T) {
	page, err := os.ReadFile("../../README.md")
	must(t, err)
	program := readmeProgram.FindSubmatch(page)
	if program == nil {
		t.Fatal("the README has no Python program")
	}
	harness.Isolate(t) // the default ports must be free
	serve := exec.Command(executable, "serve")
	serve.Dir, serve.Env = t.TempDir(), []string{harness.AllowVolatile + "=true"} // the temporary folder may be in memory
	broker, err := child.Start(t.Context(), serve)
	must(t, err)
	defer broker.Kill()

	// The second run finds its first message acknowledged.
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), flowLimit)
		python := exec.CommandContext(ctx, "python3", harness.WriteFile(t, string(program[1])))
		python.Env, python.Stderr = append(os.Environ(), "PYTHONPATH="+pythonClient(t), "HOME="+t.TempDir()), t.Output()
		output, err := python.Output()
		cancel()
		if want := "hello from Python\n"; err != nil || string(output) != want {
			t.Fatalf("the program printed %q (%v), want %q; the broker's log:\n%s", output, err, want, broker.Log())
		}
	}
	must(t, broker.Stop())
}
