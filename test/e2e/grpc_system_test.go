//go:build system

package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// forwardUntil returns an address that leads to another until ctx ends, and then takes no connection.
func forwardUntil(ctx context.Context, t *testing.T, to string) string {
	listener, err := net.Listen("tcp", harness.ReserveAddress(t))
	must(t, err)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			closeBoth := func() { _, _ = near.Close(), far.Close() }
			context.AfterFunc(ctx, closeBoth)
			for a, b := range map[net.Conn]net.Conn{near: far, far: near} {
				running.Go(func() {
					defer closeBoth()
					_, _ = io.Copy(a, b)
				})
			}
		}
	})
	return listener.Addr().String()
}

func TestSystemFollowersRelayGRPCClientsAcrossAPartition(t *testing.T) {
	etcd := harness.StartEtcd(t)
	// The nodes, at 127.0.0.1, need no secret. A client at another address must not gain that by being relayed.
	acl := harness.WriteFile(t, "globalWhiteRemoteAddresses: [127.0.0.1]\n"+accounts)
	connected, partition := context.WithCancel(t.Context())
	defer partition()
	var nodes []*fixture
	for i := range 3 {
		f := newFixture(t, store.Options{}, withACL)
		f.Close()
		must(t, f.stop())
		must(t, os.RemoveAll(f.config.Dir))
		f.config.ACL, f.config.Etcd, f.config.ReplicaListen = acl, []string{etcd.URL()}, harness.ReserveAddress(t)
		if i == 0 {
			f.config.Etcd, f.config.ReplicaAdvertise = []string{"http://" + forwardUntil(connected, t, etcd.Address)}, forwardUntil(connected, t, f.config.ReplicaListen)
		}
		f.start()
		nodes = append(nodes, f)
		harness.Eventually(t, "the first node leads", func() bool { return nodes[0].log.has("msg=elected") })
	}
	dial := func(f *fixture) *grpcClient {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
		return f.grpc(grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
				return dialer.DialContext(ctx, "tcp", address)
			}))
	}
	direct, relayed := dial(nodes[0]).as("root"), dial(nodes[1]).as("root")
	followers := []string{nodes[1].at.GRPC.String(), nodes[2].at.GRPC.String()}
	slices.Sort(followers)
	all := fmt.Sprint(nodes[0].at.GRPC, ",", strings.Join(followers, ","))
	relayed.awaitBrokers("t", "broker-a="+all)
	relayed.with(api.HeaderClientID, "node", api.HeaderLanguage, "HTTP", api.HeaderVersion, "1.0.8").awaitBrokers("t", "broker-a=ipv4:"+all)
	relayed.expect(dial(nodes[2]).trySend(grpcMessage("t", "unsigned")), api.Code_UNAUTHORIZED, "no access key")
	harness.Eventually(t, "the set takes sends", func() bool { return direct.trySend(grpcMessage("u", "probe")).Err() == nil })
	relayed.send(grpcMessage("t", "body"))
	leased := relayed.receive(1, "t")[0]
	if born, _ := netip.ParseAddrPort(leased.SystemProperties.BornHost); born.Addr().String() != "127.0.0.2" {
		t.Errorf("the message was born at %v", born)
	}

	harness.Eventually(t, "both followers are in sync", func() bool { return nodes[0].inSync() == 3 })
	partition()
	harness.Eventually(t, "the new leader takes the handle", func() bool { return relayed.ack("t", receiptOf(leased)).Err() == nil })
	harness.Eventually(t, "the old leader turns clients away", func() bool { return statusOf(direct.route("t")).GetCode() == api.Code_CODE_UNSPECIFIED })
	for _, f := range nodes[1:] {
		c := dial(f).as("root")
		harness.Eventually(t, "the others take sends", func() bool { return c.trySend(grpcMessage("u", "probe")).Err() == nil })
		c.hasNothing("t")
	}
}

func (f *fixture) inSync() (count int) {
	if status, err := replica.AskStatus(f.t.Context(), f.id, f.config.ReplicaListen); err == nil {
		for _, n := range status.Nodes {
			if n.InSync {
				count++
			}
		}
	}
	return count
}
