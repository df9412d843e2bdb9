//go:build system

package main

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
)

// outerAddress is beyond loopback, in the network of ownNetwork.
const outerAddress = "192.0.2.1"

// ownNetwork runs the test again in a new network namespace, and reports whether this is that run.
func ownNetwork(t *testing.T) bool {
	const variable = "TEST_IN_OWN_NETWORK"
	if os.Getenv(variable) == "" {
		self, err := os.Executable()
		must(t, err)
		again := exec.Command(self, "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), variable+"=1")
		again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return false
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	device, err := unix.NewIfreq("lo")
	must(t, err)
	device.SetUint16(unix.IFF_UP)
	must(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, device))
	alias, err := unix.NewIfreq("lo:1")
	must(t, err)
	must(t, alias.SetInet4Addr(net.ParseIP(outerAddress).To4()))
	must(t, unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias))
	must(t, unix.Close(fd))
	return true
}

func TestSystemTheImagesPortsNeedAuthentication(t *testing.T) {
	if !ownNetwork(t) {
		return
	}
	const users = "accounts: [{accessKey: root, secretKey: root-secret, admin: true}]\n"
	serve := func(flags ...string) *exec.Cmd {
		return exec.Command("uringmq", append([]string{"serve", "--config", containerConf, "--dir", t.TempDir(), "--segment-size", "16MiB"}, flags...)...)
	}
	status := func(user, path string) int {
		response, err := http.Get("http://" + user + outerAddress + ":5557" + path)
		must(t, err)
		must(t, response.Body.Close())
		return response.StatusCode
	}
	refusesStrangers := func() {
		t.Helper()
		for _, port := range []string{":10911", ":10909", ":9876"} {
			if err := dial(t, outerAddress+port).CreateTopic(t.Context(), "t", 1); !client.HasCode(err, wire.NoPermission) {
				t.Errorf("at %s a stranger got %v", port, err)
			}
		}
		if got := status("", "/metrics"); got != http.StatusUnauthorized {
			t.Errorf("/metrics gave a stranger %d", got)
		}
	}

	acl := harness.WriteFile(t, users)
	broker := start(t, serve("--acl", acl))
	refusesStrangers()
	if status("", "/readyz") != http.StatusOK || status("", "/healthz") != http.StatusOK || status("root:root-secret@", "/metrics") != http.StatusOK {
		t.Error("a probe or the admin was refused")
	}
	for _, port := range []string{"10911", "10909", "9876", "5557"} {
		if socket, err := net.Dial("tcp", "[::1]:"+port); err == nil {
			t.Errorf("0.0.0.0:%s is open on IPv6", port)
			must(t, socket.Close())
		}
	}

	must(t, os.WriteFile(acl, []byte(users+"globalWhiteRemoteAddresses: ['*']\n"), 0o600))
	must(t, broker.Signal(syscall.SIGHUP))
	harness.Eventually(t, "the reload has ended", func() bool { return strings.Contains(broker.Log(), "the users and rights") })
	refusesStrangers()
	must(t, broker.Stop())

	start(t, serve("--allow-anonymous"))
	must(t, dial(t, outerAddress+":10911").CreateTopic(t.Context(), "t", 1))
	if got := status("", "/metrics"); got != http.StatusOK {
		t.Errorf("with --allow-anonymous /metrics gave %d", got)
	}
}
