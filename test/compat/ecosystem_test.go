//go:build system && !race

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

// TestSystemEcosystem runs the programs that are built on Apache's clients, side by side. They mostly wait.
func TestSystemEcosystem(t *testing.T) {
	// Fetched here, since the proxy's network has no way out.
	jars(t, "rocketmq-proxy", java5)
	jars(t, "rocketmq-tools", java5)
	s := startBroker(t)
	var all sync.WaitGroup
	for name, list := range map[string]func(*testing.T) []scenario{"python": s.pythonScenarios, "spring": s.springScenarios, "proxy": proxyScenarios} {
		all.Go(func() { t.Run(name, func(t *testing.T) { runParallel(t, list(t)) }) })
	}
	all.Wait()
}

func (s *deployment) springScenarios(t *testing.T) []scenario {
	a := s.newApp(t, "spring")
	// Listeners look for a missing topic only every 30 s.
	for name := range strings.FieldsSeq("sends ordered broadcast filters delays transactions retries reply receive") {
		a.createTopic("spring-" + name)
	}
	a.createTopic("%RETRY%spring-retries")
	a.createTopic("%DLQ%spring-retries")
	home, libraries := t.TempDir(), jars(t, "rocketmq-spring-boot-starter", springStarter)
	mustRun(t, javac(libraries, home, "testdata/spring/Spring.java", "testdata/java/Check.java"))
	return startRunner(t, s.java(home, home+":"+libraries, fmt.Sprint("-Dapache=", *apache), "Spring",
		"--spring.main.banner-mode=off", "--logging.level.root=error", "--rocketmq.name-server="+s.namesrv, "--rocketmq.producer.group=spring",
		"--rocketmq.pull-consumer.group=spring-receive", "--rocketmq.pull-consumer.topic=spring-receive"))
}

// proxyScenarios has a network and a broker of its own, since the proxy listens on every address.
func proxyScenarios(t *testing.T) []scenario {
	isolate(t)
	s, home := startBroker(t), t.TempDir()
	const port = 8080
	// By default both take 20 s: to find a new retry topic, and to tell the broker of a producer.
	settings := harness.WriteFile(t, fmt.Sprintf(`{"namesrvAddr": %q, "localServeAddr": "127.0.0.1", "remotingListenPort": %d, "traceOn": true,
		"topicRouteServiceCacheRefreshSeconds": 1, "transactionHeartbeatPeriodSecond": 1}`, s.namesrv, port))
	log := filepath.Join(home, "output")
	output, err := os.Create(log)
	must(t, err)
	command := s.java(home, jars(t, "rocketmq-proxy", java5), "org.apache.rocketmq.proxy.ProxyStartup", "-pc", settings)
	command.Stdout, command.Stderr = output, output
	startUntilCleanup(t, command)
	must(t, output.Close())
	awaitOutput(t, "the proxy", log, "startup successfully")
	s.proxy = loopback(port)
	return slices.DeleteFunc(s.javaScenarios(t, java5, "java", "java5", "proxied"), func(next scenario) bool { return !isProxied(next.name) })
}
