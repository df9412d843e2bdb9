//go:build system && !race

package compat

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/test/harness"
)

var secured = flag.String("secured", `^(Rights|Transports|Replies|Sends)\.|checkBackDecides|AdminTopics|^(sends|pull|transactions|orderlyThenDeadLetter)$`,
	"the scenarios to run with TLS and an ACL, as a regular expression")

const accounts = `accounts:
- {accessKey: root, secretKey: root-secret, admin: true}
- {accessKey: app, secretKey: app-secret, defaultTopicPerm: PUB|SUB, defaultGroupPerm: SUB}
- {accessKey: viewer, secretKey: viewer-secret, defaultTopicPerm: SUB, defaultGroupPerm: SUB}
- {accessKey: idle, secretKey: idle-secret}
- {accessKey: shop, secretKey: shop-secret, topicPerms: [shop-java4=PUB|SUB, shop-java5=PUB|SUB, shop-go=PUB|SUB],
   groupPerms: [shop-java4=SUB, shop-java5=SUB, shop-go=SUB]}
`

func isAboutRights(scenario string) bool { return strings.HasPrefix(scenario, "Rights.") }

func startSecured(t *testing.T, flags ...string) *deployment {
	c := harness.NewCertificates(t)
	s := startUringmq(t, t.TempDir(), append(flags, "--acl", harness.WriteFile(t, accounts), "--tls-cert", c.Cert, "--tls-key", c.Key, "--tls-ca", c.CA)...)
	id, err := identity.Load(identity.Source{CA: c.CA, Cert: c.Cert, Key: c.Key, User: "root", SecretFile: harness.WriteFile(t, "root-secret")})
	must(t, err)
	s.tls, s.id = &c, id
	return s
}

func TestSystemSecuredClients(t *testing.T) {
	startSecured(t).runClients(t, regexp.MustCompile(*secured).MatchString)
}

// Apache's Go client cannot present a certificate, so only Java takes part.
func TestSystemMutualTLS(t *testing.T) {
	startSecured(t, "--tls-client-auth").runClients(t, isAboutRights)
}

// secureJava gives mqadmin its user, and returns the JVM's options.
func (s *deployment) secureJava(t *testing.T, home string) []string {
	if s.tls == nil {
		return nil
	}
	must(t, os.Mkdir(filepath.Join(home, "conf"), 0o700))
	must(t, os.WriteFile(filepath.Join(home, "conf", "tools.yml"), []byte("accessKey: root\nsecretKey: root-secret\n"), 0o600))
	return []string{"-Dacl=true", "-Dtls.enable=true", "-Dtls.test.mode.enable=false", "-Dtls.client.authServer=true",
		"-Dtls.client.trustCertPath=" + s.tls.CA, "-Dtls.client.certPath=" + s.tls.Cert, "-Dtls.client.keyPath=" + s.tls.Key}
}

func (s *deployment) goCredentials() primitive.Credentials {
	if s.tls == nil {
		return primitive.Credentials{}
	}
	return primitive.Credentials{AccessKey: "app", SecretKey: "app-secret"}
}
