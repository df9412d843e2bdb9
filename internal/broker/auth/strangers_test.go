package auth

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

func TestAWeakSecretIsRefusedByItsAccount(t *testing.T) {
	for _, secret := range []string{"12345678", "x", "hunter2", "PassWord", "a long random secret", "zzzzzzzzzzzz", "Billing-App"} {
		_, err := loadText(t, fmt.Sprintf("%s  - {accessKey: billing-app, secretKey: %s}", clean, secret))
		if err == nil || !strings.Contains(err.Error(), `line 16: the secretKey of account "billing-app"`) || len(secret) > 1 && strings.Contains(err.Error(), secret) {
			t.Errorf("%s gave %v", secret, err)
		}
	}
}

func TestWhichWhiteListsAdmitStrangers(t *testing.T) {
	for pattern, want := range map[string]bool{
		"*": true, "0.0.0.0/0": true, "128.0.0.0/1": true, "1-255.*.*.*": true, "10.0.0.1,::/0": true, "2000::/3": true,
		"10.*.*.*": false, "172.16.0.0/12": false, "fc00::/7": false, "fe80::/10": false, "2001:db8::/32": false, "::1": false,
	} {
		var list addresses
		harness.Must(t, list.add(pattern))
		if list.isPublic() != want {
			t.Errorf("%s: want %t", pattern, want)
		}
	}
}

func TestAReloadCannotAdmitStrangers(t *testing.T) {
	path := harness.WriteFile(t, clean)
	g, err := Load(path, true)
	harness.Must(t, err)
	for old, wide := range map[string]string{"10.10.103.*": "0.0.0.0/0", "whiteRemoteAddress:": "whiteRemoteAddress: '*'"} {
		harness.Must(t, os.WriteFile(path, []byte(strings.Replace(clean, old, wide, 1)), 0o600))
		if err := g.Reload(); err == nil || !strings.Contains(err.Error(), "--allow-anonymous") || g.AdmitsPublic() {
			t.Errorf("%s gave %v", wide, err)
		}
	}
}

func TestOverHTTPTheWhiteListCountsToo(t *testing.T) {
	g, err := loadText(t, clean)
	harness.Must(t, err)
	harness.Must(t, g.Allow(Login{Client: netip.MustParseAddr("10.10.103.7")}, Administer))
	for _, stranger := range []Login{{}, {Client: netip.MustParseAddr("10.10.104.7")}} {
		if g.Allow(stranger, ReadMetrics) == nil {
			t.Errorf("%+v may read the metrics", stranger)
		}
	}
}
