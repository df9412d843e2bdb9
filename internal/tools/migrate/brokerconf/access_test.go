package brokerconf

import (
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

func TestADemandForCertificatesIsNotDropped(t *testing.T) {
	for _, file := range []string{"tls.server.need.client.auth=require", "tls.server.authClient=true"} {
		if _, err := translate(t, file, "tls-cert=c"); err == nil || !strings.Contains(err.Error(), "give --tls-client-auth") {
			t.Errorf("%s gave %v", file, err)
		}
		_, err := translate(t, file, "tls-cert=c tls-client-auth=true")
		harness.Must(t, err)
	}
}
