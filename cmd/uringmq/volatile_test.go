package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/storage/host"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/internal/tools/doctor"
	"github.com/uringmq/uringmq/test/harness"
)

// A shell runs commands as a user with no settings would.
type shell struct {
	t             *testing.T
	workDir, home string
}

func (s shell) command(args ...string) *exec.Cmd {
	command := exec.Command("uringmq", args...)
	command.Dir, command.Env = s.workDir, []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH")}
	return command
}

func (s shell) serve(flags ...string) *exec.Cmd {
	const anyPort = "127.0.0.1:0"
	return s.command(append([]string{"serve", "--segment-size", "1MiB", "--listen", anyPort, "--namesrv-listen", anyPort, "--http-listen", anyPort, "--grpc-listen", anyPort}, flags...)...)
}

func (s shell) expect(succeeds bool, words string, args ...string) {
	s.t.Helper()
	if output, err := s.command(args...).CombinedOutput(); (err == nil) != succeeds || !strings.Contains(string(output), words) {
		s.t.Errorf("%v gave %v, and should say %q:\n%s", args, err, words, output)
	}
}

func (s shell) refusesToServe(words string, flags ...string) {
	s.t.Helper()
	process, err := child.Start(context.Background(), s.serve(flags...))
	if err == nil {
		process.Kill()
	}
	if err == nil || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), "--allow-volatile") {
		s.t.Errorf("serve %v gave %v, and should say %q", flags, err, words)
	}
}

// sendOne starts a broker, and returns the offset that its store gives a message.
func (s shell) sendOne(flags ...string) int64 {
	s.t.Helper()
	broker := start(s.t, s.serve(flags...))
	conn := dial(s.t, broker.Broker)
	sent, err := conn.Send(s.t.Context(), client.Queue{Topic: "t"}, nil, []byte("x"))
	conn.Close()
	must(s.t, errors.Join(err, broker.Stop()))
	return sent.Offset
}

// diskDir is a temporary directory that is not volatile.
func diskDir(t *testing.T) string {
	dir := t.TempDir()
	if err := host.CheckDurable(dir); err != nil {
		harness.Lacks(t, err)
	}
	return dir
}

func TestNothingIsStoredOnTmpfsUnlessItIsAllowed(t *testing.T) {
	t.Parallel()
	memory := harness.MemoryDir(t)
	s := shell{t, memory, memory}
	s.refusesToServe("tmpfs")
	s.refusesToServe("tmpfs", "--dir", "store")
	s.refusesToServe("tmpfs", "--dir", "store", "--flush", "async")
	s.expect(false, "tmpfs", "serve", "--dir", "store", "--dry-run")
	s.expect(false, "tmpfs", "import", "--from", t.TempDir(), "--dir", "store")
	s.expect(false, "nothing durable on tmpfs", "doctor")
	s.expect(true, "nothing durable on tmpfs", "doctor", "--allow-volatile")
	if left, _ := os.ReadDir(memory); len(left) > 0 {
		t.Fatalf("the refusals left %v", left)
	}

	s.sendOne("--allow-volatile")
	s.expect(false, "tmpfs", "backup", "--to", "copy")
	s.expect(true, "power cut can lose", "backup", "--to", "copy", "--allow-volatile")
}

func TestALogOnAnotherFileSystem(t *testing.T) {
	t.Parallel()
	s, memory := shell{t, diskDir(t), t.TempDir()}, harness.MemoryDir(t)
	s.refusesToServe("tmpfs", "--commitlog-dir", memory)
	flags := []string{"--commitlog-dir", memory, "--allow-volatile"}
	if first, second := s.sendOne(flags...), s.sendOne(flags...); first != 0 || second != 1 || len(harness.Files(t, memory+"/segments")) == 0 {
		t.Errorf("the messages got the offsets %d and %d, or are not in %s", first, second, memory)
	}
	s.refusesToServe("tmpfs")
}

func TestTheDefaultStoreGoesToADisk(t *testing.T) {
	t.Parallel()
	s := shell{t, harness.MemoryDir(t), diskDir(t)}
	link := filepath.Join(s.workDir, "uringmq-data")
	s.expect(true, s.home, "serve", "--dry-run")
	if left, _ := os.ReadDir(s.home); len(left) > 0 {
		t.Fatalf("a dry run made %v", left)
	}
	offsets := []int64{s.sendOne(), s.sendOne()}
	target, err := os.Readlink(link)
	if err != nil || !strings.HasPrefix(target, s.home) {
		t.Fatalf("the store is in %q (%v)", target, err)
	}
	s.expect(true, "2 sound messages", "verify")

	must(t, os.Remove(link)) // as a reboot does
	offsets = append(offsets, s.sendOne("--allow-volatile"))
	must(t, os.RemoveAll(target))
	offsets = append(offsets, s.sendOne())

	s.workDir = harness.MemoryDir(t)
	offsets = append(offsets, s.sendOne("--allow-volatile"))
	s.refusesToServe("tmpfs") // rather than leave that store behind
	if !slices.Equal(offsets, []int64{0, 1, 2, 0, 0}) {
		t.Errorf("the messages got the offsets %v", offsets)
	}
}

func TestBenchRunsOnTmpfsAndSaysSo(t *testing.T) {
	t.Parallel()
	memory := harness.MemoryDir(t)
	s := shell{t, memory, memory}
	const warning = "a sync makes nothing durable on tmpfs"
	if facts, err := doctor.Examine(t.Context(), memory); err != nil || facts.FreeBytes < 2<<30 {
		harness.Lacks(t, errors.Join(err, errors.New("/dev/shm has less than 2 GiB free")))
	}
	s.expect(true, warning, "bench", "--layer", "engine,broker", "--duration", "10ms", "--json", "r.json", "--html", "r.html", "--csv", "r.csv")
	s.expect(true, warning, "bench", "diff", "r.json", "r.json")
	files := harness.Files(t, memory)
	for name, words := range map[string]string{"r.json": `"volatile": "tmpfs"`, "r.html": warning, "r.csv": ",true,1\n"} {
		if !strings.Contains(files[filepath.Join(memory, name)], words) {
			t.Errorf("%s lacks %q", name, words)
		}
	}
}
