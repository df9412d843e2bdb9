package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

const containerConf = "../../deploy/container.conf"

func TestTheImageStartsOnlyWithAuthentication(t *testing.T) {
	t.Parallel()
	c := harness.NewCertificates(t)
	withTLS := func(more ...string) []string {
		return append([]string{"--tls-cert", c.Cert, "--tls-key", c.Key, "--tls-ca", c.CA}, more...)
	}
	for _, try := range []struct {
		flags  []string
		starts bool
	}{
		{nil, false},
		{withTLS(), false},
		{withTLS("--tls-client-auth", "--tls-mode", "permissive"), false},
		{withTLS("--tls-client-auth"), true},
	} {
		output, err := exec.Command("uringmq", append([]string{"serve", "--dry-run", "--dir", t.TempDir(), "--config", containerConf}, try.flags...)...).CombinedOutput()
		if (err == nil) != try.starts || !try.starts && !strings.Contains(string(output), "--allow-anonymous") {
			t.Errorf("%q gave %v: %s", try.flags, err, output)
		}
	}
	dockerfile, err := os.ReadFile("../../Dockerfile")
	must(t, err)
	if regexp.MustCompile(`(?im)^[^#]*allow.anonymous`).Match(dockerfile) {
		t.Error("the image allows anonymous clients")
	}
}

func TestTheManualInstallsSecretsForTheirOwnerAlone(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	must(t, err)
	commands := regexp.MustCompile(`(?m)^sudo install .*/etc/uringmq/.*`).FindAllString(string(manual), -1)
	if len(commands) == 0 {
		t.Fatal("the manual installs no settings")
	}
	for _, command := range commands {
		if !strings.Contains(command, " -m 600 ") {
			t.Errorf("others can read the file of %q", command)
		}
	}
}
