//go:build system && !race

package failover

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/test/harness"
)

// An etcd is a cluster of one member.
type etcd struct {
	tb                 testing.TB
	dir, address, peer string
	kill               func()
}

func startEtcd(tb testing.TB) *etcd {
	e := &etcd{tb: tb, dir: tb.TempDir(), address: harness.ReserveAddress(tb), peer: "http://" + harness.ReserveAddress(tb)}
	e.start()
	return e
}

func (e *etcd) url() string { return "http://" + e.address }

func (e *etcd) start() {
	command := exec.Command("etcd", "--name", "test", "--data-dir", filepath.Join(e.dir, "data"),
		"--listen-client-urls", e.url(), "--advertise-client-urls", e.url(),
		"--listen-peer-urls", e.peer, "--initial-advertise-peer-urls", e.peer, "--initial-cluster", "test="+e.peer)
	log, err := os.Create(filepath.Join(e.tb.ArtifactDir(), "etcd.log"))
	must(e.tb, err)
	command.Stderr = log
	e.kill = startUntilCleanup(e.tb, command)
	must(e.tb, log.Close())
	harness.Eventually(e.tb, "etcd is healthy", func() bool {
		response, err := (&http.Client{Timeout: time.Second}).Get(e.url() + "/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

// startUntilCleanup returns what kills the process sooner.
func startUntilCleanup(tb testing.TB, command *exec.Cmd) (kill func()) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(tb, command.Start())
	kill = sync.OnceFunc(func() {
		_ = command.Process.Kill() // fails only if it is gone
		_ = command.Wait()         // says that it was killed
	})
	tb.Cleanup(kill)
	return kill
}
