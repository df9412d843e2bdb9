//go:build system && !race

package grpcclients

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

// transactionCheck is how old an open transaction is at its first check, and the time between checks.
const transactionCheck = 2 * time.Second

const accounts = `accounts:
- {accessKey: root, secretKey: root-secret, admin: true}
- {accessKey: app, secretKey: app-secret, defaultTopicPerm: PUB|SUB, defaultGroupPerm: SUB}
- {accessKey: viewer, secretKey: viewer-secret, defaultTopicPerm: SUB, defaultGroupPerm: SUB}
`

// A deployment is a set of servers that many flows share.
type deployment struct {
	// endpoints is what a gRPC client is given. The other addresses are for Remoting.
	endpoints, namesrv string
	masters            []string
	// root is the test's own identity, if the servers have TLS and the users of accounts.
	root *identity.Identity
}

type deployments struct{ single, secured, paired deployment }

func single(d *deployments) *deployment  { return &d.single }
func secured(d *deployments) *deployment { return &d.secured }
func paired(d *deployments) *deployment  { return &d.paired }

func startDeployments(t *testing.T, c harness.Certificates) *deployments {
	root, err := identity.Load(identity.Source{User: "root", SecretFile: harness.WriteFile(t, "root-secret"), CA: c.CA})
	must(t, err)
	if *apache {
		return startApache(t, c, root)
	}
	d := &deployments{
		single:  startUringmq(t),
		secured: startUringmq(t, "--acl", harness.WriteFile(t, accounts), "--tls-cert", c.Cert, "--tls-key", c.Key, "--tls-ca", c.CA),
		paired:  startUringmq(t),
	}
	d.secured.root = root
	second := startUringmq(t, "--broker-name", "broker-b", "--namesrv", d.paired.namesrv)
	d.paired.masters = append(d.paired.masters, second.masters...)
	// A master has a second to tell another its gRPC port, or is left out of the route that a client then keeps for 30 s.
	// Once it has answered, it stays in.
	const topic = "both"
	d.paired.createTopic(t, topic, normal, 1)
	for _, endpoint := range []string{d.paired.endpoints, second.endpoints} {
		awaitQueues(t, endpoint, topic, len(d.paired.masters))
	}
	return d
}

// awaitQueues waits until a broker's gRPC route of a topic has that many.
func awaitQueues(t *testing.T, endpoint, topic string, want int) {
	conn, err := grpc.NewClient("passthrough:///"+endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer func() { must(t, conn.Close()) }()
	ctx := metadata.AppendToOutgoingContext(t.Context(), api.HeaderClientID, "test")
	harness.Eventually(t, endpoint+" has the whole route of "+topic, func() bool {
		route, _ := api.NewMessagingServiceClient(conn).QueryRoute(ctx, &api.QueryRouteRequest{Topic: &api.Resource{Name: topic}}) // an error has no queues
		return len(route.GetMessageQueues()) == want
	})
}

func startUringmq(t *testing.T, flags ...string) deployment {
	endpoints := harness.ReserveAddress(t)
	process := startProcess(t, append(flags, "--grpc-listen", endpoints)...)
	t.Cleanup(func() { must(t, process.Stop()) })
	return deployment{endpoints: endpoints, namesrv: process.Namesrv, masters: []string{process.Broker}}
}

func startProcess(t *testing.T, flags ...string) *child.Process {
	process, err := child.Start(t.Context(), child.Command(executable, t.TempDir(), append(flags, "--segment-size", "16MiB",
		"--transaction-timeout", transactionCheck.String(), "--transaction-check-interval", transactionCheck.String())...))
	must(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("the log of %s:\n%s", process.Broker, process.Log())
		}
	})
	return process
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
