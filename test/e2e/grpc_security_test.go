package e2e

import (
	"crypto/tls"
	"os"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// It is not parallel, since the signal reaches every node in the process.
func TestGRPCKeepsToTheACL(t *testing.T) {
	f := newFixture(t, store.Options{}, withACL)
	c, m := f.grpc(), grpcMessage("t", "body")
	c.expect(c.trySend(m), api.Code_UNAUTHORIZED, "no access key")
	c.expect(c.as("nobody").trySend(m), api.Code_UNAUTHORIZED, "is unknown")
	c.expect(c.signing("root", "writer-hunter2", "20260102T030405Z").trySend(m), api.Code_UNAUTHORIZED, "is wrong")
	c.expect(c.signing("root", "root-hunter2", "rootTopicOfARemotingRequest").trySend(m), api.Code_UNAUTHORIZED, "not a date")
	c.expect(c.as("reader").trySend(m), api.Code_UNAUTHORIZED, "PUB on topic")
	c.expect(statusOf(c.as("writer").route("absent")), api.Code_UNAUTHORIZED, "absent")
	c.as("writer").cannotReceive(receiving("t"), api.Code_UNAUTHORIZED, "SUB on group")
	reply, _ := c.as("other").introduce(pushSettings("g", "u", "*"))
	c.expect(reply.GetStatus(), api.Code_UNAUTHORIZED, "SUB on group")

	writer := c.signing("writer/region/service", "writer-hunter2", "2026-01-02T03:04:05.123456789+08:00")
	writer.send(m)
	half := writer.send(grpcMessage("t", "half", asHalf))[0]
	c.expect(c.as("other").end("t", half, api.TransactionResolution_COMMIT), api.Code_UNAUTHORIZED, "PUB")
	received := c.as("reader").receive(1, "t")[0]
	c.expect(c.as("other").ack("t", receiptOf(received)), api.Code_UNAUTHORIZED, "SUB")
	c.expect(c.as("reader").ack("t", receiptOf(received)), api.Code_OK, "")

	must(t, os.WriteFile(f.config.ACL, []byte("accounts:\n- {accessKey: root, secretKey: root-hunter2, admin: true}\n"), 0o600))
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	harness.Eventually(t, "the node has reloaded", func() bool { return f.log.has("reloaded the users") })
	c.expect(writer.trySend(m), api.Code_UNAUTHORIZED, "is unknown")
}

func TestOneGRPCPortTakesTLSAndPlainUnlessItIsEnforcing(t *testing.T) {
	t.Parallel()
	certificates := harness.NewCertificates(t)
	over := func(config *tls.Config) []grpc.DialOption {
		return []grpc.DialOption{grpc.WithTransportCredentials(credentials.NewTLS(config))}
	}
	clients := [][]grpc.DialOption{nil, over(&tls.Config{InsecureSkipVerify: true}), over(load(t, withCertificates(identity.Source{}, certificates)).ClientConfig())}
	withTLS := func(mode identity.Mode) func(*fixture) {
		return func(f *fixture) {
			withMutualTLS(certificates)(f)
			f.config.TLSClientAuth, f.config.TLSMode = false, mode
		}
	}
	for name, try := range map[string]struct {
		node func(*fixture)
		// served is for a plain client, one that verifies nothing, and one that verifies and has a certificate.
		served [3]bool
	}{
		"no certificate":      {func(*fixture) {}, [3]bool{true, true, false}},
		"permissive":          {withTLS(identity.Permissive), [3]bool{true, true, true}},
		"enforcing":           {withTLS(""), [3]bool{false, true, true}},
		"client certificates": {withMutualTLS(certificates), [3]bool{false, false, true}},
	} {
		f := newFixture(t, store.Options{}, try.node)
		for i, options := range clients {
			if status := f.grpc(options...).trySend(grpcMessage("t", "body")); (status.Err() == nil) != try.served[i] {
				t.Errorf("%s, client %d: %v", name, i, status)
			}
		}
	}
}
