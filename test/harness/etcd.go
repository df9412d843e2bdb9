package harness

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// An Etcd is a cluster of one member.
type Etcd struct {
	Address, Dir string
	Kill         func()
	tb           testing.TB
	peer         string
}

// StartEtcd runs the etcd on the PATH until the test ends.
func StartEtcd(tb testing.TB) *Etcd {
	e := &Etcd{tb: tb, Dir: tb.TempDir(), Address: ReserveAddress(tb), peer: "http://" + ReserveAddress(tb)}
	e.Start()
	return e
}

// URL is where its clients connect.
func (e *Etcd) URL() string { return "http://" + e.Address }

// Start returns once it is healthy. After Kill, it has the same data.
func (e *Etcd) Start() {
	command := exec.Command("etcd", "--name", "test", "--data-dir", filepath.Join(e.Dir, "data"),
		"--listen-client-urls", e.URL(), "--advertise-client-urls", e.URL(),
		"--listen-peer-urls", e.peer, "--initial-advertise-peer-urls", e.peer, "--initial-cluster", "test="+e.peer)
	log, err := os.Create(filepath.Join(e.tb.ArtifactDir(), "etcd.log"))
	Must(e.tb, err)
	command.Stderr = log
	e.Kill = StartUntilCleanup(e.tb, command)
	Must(e.tb, log.Close())
	Eventually(e.tb, "etcd is healthy", func() bool {
		response, err := (&http.Client{Timeout: time.Second}).Get(e.URL() + "/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}
