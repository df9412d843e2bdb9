//go:build system && !race

package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
)

// TestSystemEcosystem runs the programs that are built on Apache's clients, side by side. They mostly wait.
func TestSystemEcosystem(t *testing.T) {
	// The jars are fetched here, since the proxy's network has only loopback.
	stock.Jars(t, "rocketmq-proxy", java5)
	stock.Jars(t, "rocketmq-tools", java5)
	stock.Jars(t, "rocketmq-client-java", grpcJava)
	s := startBroker(t)
	var all sync.WaitGroup
	for name, list := range map[string]func(*testing.T) []scenario{
		"python": s.pythonScenarios, "spring": s.springScenarios, "proxy": proxyScenarios, "securedProxy": securedProxyScenarios,
	} {
		all.Go(func() { t.Run(name, func(t *testing.T) { runParallel(t, list(t)) }) })
	}
	all.Wait()
}

func (s *deployment) springScenarios(t *testing.T) []scenario {
	a, secured := s.newApp(t, "spring"), startWithUsers(t, true)
	// Listeners look for a missing topic only every 30 s.
	for name := range strings.FieldsSeq("sends ordered broadcast filters delays transactions retries reply receive reset resume start trace dedup transports") {
		a.createTopic("spring-" + name)
	}
	for _, name := range []string{"%RETRY%spring-retries", "%DLQ%spring-retries", "ns%spring-namespace"} {
		a.createTopic(name)
	}
	secured.newApp(t, "spring").createTopic("spring-secured")
	home, libraries := t.TempDir(), stock.Jars(t, "rocketmq-spring-boot-starter", springStarter)
	harness.MustRun(t, stock.Javac(libraries, home, "testdata/spring/Spring.java", "testdata/spring/SpringOptions.java",
		"testdata/java/Check.java", "testdata/java/Runner.java", "testdata/java/Wire.java"))
	return startRunner(t, s.java(home, home+":"+libraries, append(secured.javaCertificates(),
		fmt.Sprint("-Dapache=", *apache), "-Dbroker="+s.broker, "-DsecuredNamesrv="+secured.namesrv, "Spring")...))
}

// proxyScenarios has a network and a broker of its own, since the proxy listens on every address.
func proxyScenarios(t *testing.T) []scenario {
	harness.Isolate(t)
	s := startBroker(t)
	s.prepareGRPC(t)
	overRemoting := s.scenariosThroughProxy(t, map[string]any{"grpcServerPort": proxyGRPCPort}, runsThroughProxy)
	return append(s.grpcScenarios(t), overRemoting...) // Those of gRPC wait longest.
}

const proxyGRPCPort = 8081

// prepareGRPC makes the topics and the groups of Grpc.java. A message has two attempts, 100 ms apart.
func (s *deployment) prepareGRPC(t *testing.T) {
	c := dialRaw(t, s)
	createTopic := func(name, messageType string) {
		c.do(wire.CreateTopic, "", client.Fields{
			"topic": name, "defaultTopic": wire.AutoCreateTopic, "readQueueNums": "1", "writeQueueNums": "1", "perm": "6",
			"topicFilterType": "SINGLE_TAG", "order": "false", "attributes": "+message.type=" + messageType,
		})
	}
	for name, messageType := range map[string]string{"simple": "NORMAL", "push": "NORMAL", "fifo": "FIFO", "recall": "DELAY"} {
		createTopic(name, messageType)
		createTopic("%DLQ%"+name, "NORMAL")
		c.do(wire.PutGroup, fmt.Sprintf(`{"groupName":%q,"consumeMessageOrderly":%t,"retryMaxTimes":1,
			"groupRetryPolicy":{"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":100,"max":100,"multiplier":1}}}`, name, messageType == "FIFO"), nil)
	}
}

// grpcScenarios need the proxy to be running.
func (s *deployment) grpcScenarios(t *testing.T) []scenario {
	home, libraries := t.TempDir(), stock.Jars(t, "rocketmq-client-java", grpcJava)
	harness.MustRun(t, stock.Javac(libraries, home, "testdata/grpc/Grpc.java", "testdata/java/Check.java", "testdata/java/Runner.java"))
	return startRunner(t, s.java(home, home+":"+libraries, "-Dproxy="+loopback(proxyGRPCPort), "Grpc"))
}

// securedProxyScenarios turns on what the proxy has off by default: TLS, a user at the broker, and sends to topics that do not exist yet.
func securedProxyScenarios(t *testing.T) []scenario {
	harness.Isolate(t)
	s := startWithUsers(t, true)
	return s.scenariosThroughProxy(t, map[string]any{
		"tlsTestModeEnable": false, "tlsCertPath": s.tls.Cert, "tlsKeyPath": s.tls.Key,
		"enableAclRpcHookForClusterMode": true, "enableTopicMessageTypeCheck": false,
	}, runsThroughSecuredProxy.MatchString)
}

// scenariosThroughProxy starts rocketmq-proxy with the settings, and returns the wanted Java scenarios, which then use it.
func (s *deployment) scenariosThroughProxy(t *testing.T, settings map[string]any, wanted func(name string) bool) []scenario {
	const port = 8080
	maps.Copy(settings, map[string]any{
		"namesrvAddr": s.namesrv, "localServeAddr": "127.0.0.1", "remotingListenPort": port, "traceOn": true,
		// By default the proxy takes 20 s to find a new retry topic, and as long to tell the broker of a producer.
		"topicRouteServiceCacheRefreshSeconds": 1, "transactionHeartbeatPeriodSecond": 1,
	})
	text, err := json.Marshal(settings)
	must(t, err)
	if *apache { // the proxy gives up unless the topic that it creates has a route at once, and Apache's broker registers it later
		s.newApp(t, "proxy").createTopic("DefaultHeartBeatSyncerTopic")
	}
	home := t.TempDir()
	stock.StartServer(t, "the proxy", s.java(home, stock.Jars(t, "rocketmq-proxy", java5),
		append(s.secureJava(t, home), "org.apache.rocketmq.proxy.ProxyStartup", "-pc", harness.WriteFile(t, string(text)))...), "startup successfully")
	s.proxy = loopback(port)
	return slices.DeleteFunc(s.javaScenarios(t, java5, "java", "proxied"), func(next scenario) bool { return !wanted(next.name) })
}
