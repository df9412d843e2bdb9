package harness

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// RunWithExecutable is the TestMain of tests that run the command. It builds that, and sets its path.
func RunWithExecutable(m *testing.M, path *string) {
	dir, err := os.MkdirTemp("", "uringmq-test")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	*path = filepath.Join(dir, "uringmq")
	if output, err := exec.Command("go", "build", "-o", *path, "github.com/uringmq/uringmq/cmd/uringmq").CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, output)
	}
	PrepareEnvironment()
	m.Run()
}
