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

// startSecured starts uringmq with the accounts and TLS, also with -apache.
func startSecured(t *testing.T, flags ...string) *deployment {
	c := harness.NewCertificates(t)
	s := startUringmq(t, t.TempDir(), append(flags, "--acl", harness.WriteFile(t, accounts), "--tls-cert", c.Cert, "--tls-key", c.Key, "--tls-ca", c.CA)...)
	s.tls = &c
	return s.connectAsRoot(t)
}

// startWithUsers starts either broker so that it requires the signature of root or app.
// Apache's 5.3.3 reads no plain_acl.yml, but creates the two users that its settings name, with all rights.
func startWithUsers(t *testing.T, withTLS bool) *deployment {
	switch {
	case *apache:
		var tls *harness.Certificates
		if withTLS {
			c := harness.NewCertificates(t)
			tls = &c
		}
		return startApache(t, tls, "authenticationEnabled=true",
			"authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider",
			`initAuthenticationUser={"username":"app","password":"app-secret"}`,
			`innerClientAuthenticationCredentials={"accessKey":"root","secretKey":"root-secret"}`).connectAsRoot(t)
	case withTLS:
		return startSecured(t)
	}
	return startUringmq(t, t.TempDir(), "--acl", harness.WriteFile(t, accounts)).connectAsRoot(t)
}

func (s *deployment) connectAsRoot(t *testing.T) *deployment {
	source := identity.Source{User: "root", SecretFile: harness.WriteFile(t, "root-secret")}
	if s.tls != nil {
		source.CA, source.Cert, source.Key = s.tls.CA, s.tls.Cert, s.tls.Key
	}
	id, err := identity.Load(source)
	must(t, err)
	s.id = id
	return s
}

func TestSystemSecuredClients(t *testing.T) {
	startSecured(t).runClients(t, regexp.MustCompile(*secured).MatchString)
}

// Apache's Go client cannot present a certificate, so only Java takes part.
func TestSystemMutualTLS(t *testing.T) {
	startSecured(t, "--tls-client-auth").runClients(t, isAboutRights)
}

// secureJava returns the options with which all clients of a JVM use TLS and sign their requests.
// It also writes the file from which mqadmin and the proxy take their user.
func (s *deployment) secureJava(t *testing.T, home string) []string {
	if s.tls == nil {
		return nil
	}
	must(t, os.MkdirAll(filepath.Join(home, "conf"), 0o700))
	must(t, os.WriteFile(filepath.Join(home, "conf", "tools.yml"), []byte("accessKey: root\nsecretKey: root-secret\n"), 0o600))
	return append(s.javaCertificates(), "-Dacl=true", "-Dtls.enable=true")
}

// javaCertificates returns the options for those clients of a JVM that turn TLS on.
func (s *deployment) javaCertificates() []string {
	return []string{"-Dtls.test.mode.enable=false", "-Dtls.client.authServer=true",
		"-Dtls.client.trustCertPath=" + s.tls.CA, "-Dtls.client.certPath=" + s.tls.Cert, "-Dtls.client.keyPath=" + s.tls.Key}
}

func (s *deployment) goCredentials() primitive.Credentials {
	if s.tls == nil {
		return primitive.Credentials{}
	}
	return primitive.Credentials{AccessKey: "app", SecretKey: "app-secret"}
}
