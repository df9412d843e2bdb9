//go:build system && !race

package grpcclients

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
)

const (
	apacheNamesrv = "127.0.0.1:9876"
	apacheRoot    = `{"accessKey":"root","secretKey":"root-secret"}`
)

// startApache starts two proxies that each contain a broker, one of them with users. A third proxy
// stands before the first one's broker and another. Every server is a JVM, so they share a name server.
func startApache(t *testing.T, c harness.Certificates, root *identity.Identity) *deployments {
	stock.StartConfigured(t, apacheNamesrv, &c, stock.Jars(t, "rocketmq-namesrv", apacheVersion), "namesrv.NamesrvStartup", "listenPort=9876")
	first, second, guarded := loopback(10911), loopback(10921), loopback(10931)
	d := &deployments{
		single:  deployment{loopback(8081), apacheNamesrv, []string{first}, nil},
		paired:  deployment{loopback(8083), apacheNamesrv, []string{first, second}, nil},
		secured: deployment{loopback(8085), apacheNamesrv, []string{guarded}, root},
	}
	startProxy(t, 8081, nil, apacheBroker(t, first, "broker-a"))
	stock.StartConfigured(t, apacheNamesrv, nil, stock.Jars(t, "rocketmq-proxy", apacheVersion), "broker.BrokerStartup", apacheBroker(t, second, "broker-b")...)
	// The proxy gives up unless the topic that it creates has a route at once, and the broker registers it later.
	d.paired.createTopic(t, "DefaultHeartBeatSyncerTopic", normal, 1)
	startProxy(t, 8083, map[string]any{"transactionHeartbeatPeriodSecond": 1}, nil)

	const auth = "org.apache.rocketmq.auth."
	startProxy(t, 8085, map[string]any{
		"rocketMQClusterName": "Secured", "tlsTestModeEnable": false, "tlsCertPath": c.Cert, "tlsKeyPath": c.Key,
		"authenticationEnabled": true, "authenticationMetadataProvider": "org.apache.rocketmq.proxy.auth.ProxyAuthenticationMetadataProvider",
		"authorizationEnabled": true, "authorizationMetadataProvider": "org.apache.rocketmq.proxy.auth.ProxyAuthorizationMetadataProvider",
	}, append(apacheBroker(t, guarded, "broker-s"), "brokerClusterName=Secured",
		"authenticationEnabled=true", "authenticationMetadataProvider="+auth+"authentication.provider.LocalAuthenticationMetadataProvider",
		"authorizationEnabled=true", "authorizationMetadataProvider="+auth+"authorization.provider.LocalAuthorizationMetadataProvider",
		`initAuthenticationUser={"username":"root","password":"root-secret"}`, "innerClientAuthenticationCredentials="+apacheRoot),
		"-Dtls.test.mode.enable=false", "-Dtls.server.certPath="+c.Cert, "-Dtls.server.keyPath="+c.Key)
	d.secured.createApacheUser(t, "app", `"Pub","Sub"`)
	d.secured.createApacheUser(t, "viewer", `"Sub"`)
	return d
}

func apacheBroker(t *testing.T, address, name string) []string {
	return slices.Concat(stock.BrokerSettings(apacheNamesrv, address), []string{
		"brokerName=" + name, "recallMessageEnable=true", fmt.Sprint("haListenPort=", harness.ReservePorts(t, 1)),
		fmt.Sprint("transactionTimeOut=", transactionCheck.Milliseconds()), fmt.Sprint("transactionCheckInterval=", transactionCheck.Milliseconds()),
	})
}

// startProxy starts a proxy with gRPC on a port. Given a broker's settings, it contains that broker.
func startProxy(t *testing.T, port int, settings map[string]any, broker []string, javaOptions ...string) {
	all := map[string]any{"rocketMQClusterName": "DefaultCluster", "namesrvAddr": apacheNamesrv, "localServeAddr": "127.0.0.1",
		"grpcServerPort": port, "remotingListenPort": port - 1}
	maps.Copy(all, settings)
	text, err := json.Marshal(all)
	must(t, err)
	args := slices.Concat(javaOptions, []string{"org.apache.rocketmq.proxy.ProxyStartup", "-n", apacheNamesrv, "-pc", harness.WriteFile(t, string(text))})
	if broker != nil {
		args = append(args, "-pm", "local", "-bc", harness.WriteFile(t, strings.Join(broker, "\n")))
	}
	stock.StartServer(t, "the proxy", stock.Java(apacheNamesrv, t.TempDir(), stock.Jars(t, "rocketmq-proxy", apacheVersion), args...), "startup successfully")
}

// createApacheUser allows a new user some actions on every topic and group. Apache's 5.3.3 reads no file of accounts.
func (d *deployment) createApacheUser(t *testing.T, name, actions string) {
	const createUser, createACL = 3001, 3006
	d.tellMasters(t, client.Request{Header: wire.Header{Code: createUser}, Fields: client.Fields{"username": name},
		Body: fmt.Appendf(nil, `{"username":%q,"password":"%[1]s-secret","userType":"Normal"}`, name)})
	d.tellMasters(t, client.Request{Header: wire.Header{Code: createACL}, Fields: client.Fields{"subject": "User:" + name},
		Body: fmt.Appendf(nil, `{"subject":"User:%s","policies":[{"policyType":"Custom","entries":[
			{"resource":"Topic:*","actions":[%s],"decision":"Allow"},{"resource":"Group:*","actions":["Sub"],"decision":"Allow"}]}]}`, name, actions)})
}
