//go:build system && !race

package failover

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

func TestSystemASetWithMutualTLSEverywhere(t *testing.T) {
	t.Parallel()
	ours, atEtcd := harness.NewCertificates(t), harness.NewCertificates(t)
	url, peer := "https://"+harness.ReserveAddress(t), "http://"+harness.ReserveAddress(t)
	harness.StartUntilCleanup(t, exec.Command("etcd", "--name", "test", "--data-dir", t.TempDir(), "--listen-client-urls", url, "--advertise-client-urls", url,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "test="+peer,
		"--cert-file", atEtcd.Cert, "--key-file", atEtcd.Key, "--trusted-ca-file", atEtcd.CA, "--client-cert-auth"))
	user := []string{"--tls-cert", ours.Cert, "--tls-key", ours.Key, "--tls-ca", ours.CA, "--access-key", "root", "--secret-key-file", harness.WriteFile(t, "root-secret")}
	anonymous := append([]string{"--etcd", url, "--etcd-ca", atEtcd.CA}, user...)
	member := append([]string{"--etcd-cert", atEtcd.Cert, "--etcd-key", atEtcd.Key}, anonymous...)
	acl := harness.WriteFile(t, "accounts: [{accessKey: root, secretKey: root-secret, admin: true}]")
	var last *child.Process
	for range 2 {
		var err error
		last, err = child.Start(t.Context(), child.Command(executable, t.TempDir(),
			append(member, "--acl", acl, "--tls-client-auth", "--segment-size", "1MiB", "--replica-listen", harness.ReserveAddress(t))...))
		must(t, err)
		t.Cleanup(last.Kill)
	}
	try := func(flags []string, args ...string) (string, error) {
		output, err := exec.Command(executable, append(args, flags...)...).CombinedOutput()
		return string(output), err
	}
	namesrv, _, _ := strings.Cut(last.Namesrv, ";")
	harness.Eventually(t, "a send is acknowledged, which takes both nodes", func() bool {
		_, err := try(user, "send", "--namesrv", namesrv, "t", "hello")
		return err == nil
	})
	if output, err := try(member, "cluster"); err != nil || !strings.Contains(output, "follower") {
		t.Errorf("cluster gave %v: %s", err, output)
	}
	if output, err := try(anonymous, "cluster"); err == nil || !strings.Contains(output, "etcd") {
		t.Errorf("without a certificate for etcd, cluster gave %v: %s", err, output)
	}
}
