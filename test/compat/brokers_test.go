//go:build system && !race

package compat

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

// Both brokers get these settings. The scenarios rely on delay level n being n seconds.
const (
	delayLevels              = "1s 2s 3s 4s 5s 6s"
	transactionTimeout       = 2 * time.Second
	transactionCheckInterval = 2 * time.Second
	transactionCheckMax      = 3
)

var executable string

func TestMain(m *testing.M) { harness.RunWithExecutable(m, &executable) }

func startUringmq(t *testing.T, dir string, flags ...string) *deployment {
	process, err := child.Start(t.Context(), child.Command(executable, dir, append([]string{
		"--segment-size", "16MiB",
		"--delay-levels", delayLevels,
		"--transaction-timeout", transactionTimeout.String(),
		"--transaction-check-interval", transactionCheckInterval.String(),
		"--transaction-check-max", fmt.Sprint(transactionCheckMax),
		"--dedup-window", "10m",
		"--trace",
	}, flags...)...))
	must(t, err)
	t.Cleanup(func() {
		must(t, process.Stop())
		if t.Failed() {
			t.Logf("the broker's log:\n%s", process.Log())
		}
	})
	return &deployment{namesrv: process.Namesrv, broker: process.Broker, metrics: process.HTTP}
}

// apacheStart makes Apache's servers start one pair at a time. A start is slow, and two at once could pick the same free ports.
var apacheStart sync.Mutex

// startApache starts Apache's name server and broker. If there are certificates, both accept TLS too.
func startApache(t *testing.T, tls *harness.Certificates, settings ...string) *deployment {
	apacheStart.Lock()
	defer apacheStart.Unlock()
	first := harness.ReservePorts(t, 4) // the broker also takes the port two below its own, for VIP
	namesrvPort, brokerPort := first+1, first+2
	s := &deployment{namesrv: loopback(namesrvPort), broker: loopback(brokerPort), metrics: loopback(first + 3), tls: tls}
	startApacheServer(t, s, jars(t, "rocketmq-namesrv", java5), "namesrv.NamesrvStartup", fmt.Sprint("listenPort=", namesrvPort))
	plugin, libraries := t.TempDir(), jars(t, "rocketmq-broker", java5)
	must(t, os.CopyFS(plugin, os.DirFS("testdata/apache")))
	mustRun(t, javac(libraries, plugin, "testdata/apache/NoReplicas.java"))
	settings = append(settings, "metricsExporterType=PROM", "metricsPromExporterHost=127.0.0.1", fmt.Sprint("metricsPromExporterPort=", first+3))
	startApacheBroker(t, s, plugin+":"+libraries, settings...)
	return s
}

// startApacheBroker starts Apache's broker. The given settings override the usual ones.
func startApacheBroker(t *testing.T, s *deployment, classPath string, settings ...string) *exec.Cmd {
	_, port, _ := net.SplitHostPort(s.broker)
	return startApacheServer(t, s, classPath, "broker.BrokerStartup", append([]string{
		"listenPort=" + port,
		"namesrvAddr=" + s.namesrv,
		"brokerIP1=127.0.0.1",
		"brokerIP2=127.0.0.1",
		"brokerClusterName=" + node.DefaultCluster,
		"brokerName=" + node.DefaultBrokerName,
		"messageDelayLevel=" + delayLevels,
		fmt.Sprint("transactionTimeOut=", transactionTimeout.Milliseconds()),
		fmt.Sprint("transactionCheckInterval=", transactionCheckInterval.Milliseconds()),
		fmt.Sprint("transactionCheckMax=", transactionCheckMax),
		"transactionOpBatchInterval=100", // otherwise it checks transactions that ended in the last 3 s
		"enablePropertyFilter=true",
		"traceTopicEnable=true",
		"enableMixedMessageType=true",
		"brokerFastFailureEnable=false", // otherwise it rejects sends on a slow host
		"mappedFileSizeCommitLog=67108864",
		"mappedFileSizeConsumeQueue=200000",
		"maxHashSlotNum=10000",
		"maxIndexNum=100000",
	}, settings...)...)
}

func startApacheServer(t *testing.T, s *deployment, classPath, class string, settings ...string) *exec.Cmd {
	home := t.TempDir()
	file := filepath.Join(home, "settings")
	must(t, os.WriteFile(file, []byte("bindAddress=127.0.0.1\n"+strings.Join(settings, "\n")), 0o600))
	silenceLogs(t, home, "conf/logback_broker.xml", "conf/logback_namesrv.xml") // 4.9 does not start without them
	var options []string
	if s.tls != nil {
		options = []string{"-Dtls.test.mode.enable=false", "-Dtls.server.certPath=" + s.tls.Cert, "-Dtls.server.keyPath=" + s.tls.Key}
	}
	command := s.java(home, classPath, append(options, "org.apache.rocketmq."+class, "-c", file)...)
	startServer(t, class, command, "boot success")
	return command
}

// startServer starts a server, and waits until it prints the words that say that it is ready.
func startServer(t *testing.T, server string, command *exec.Cmd, words string) {
	log := filepath.Join(command.Dir, "output")
	output, err := os.Create(log)
	must(t, err)
	command.Stdout, command.Stderr = output, output
	startUntilCleanup(t, command)
	must(t, output.Close())
	var printed []byte
	defer func() {
		if t.Failed() {
			t.Logf("%s printed: %s", server, printed)
		}
	}()
	harness.Eventually(t, server+" has started", func() bool {
		var err error
		printed, err = os.ReadFile(log)
		must(t, err)
		return strings.Contains(string(printed), words)
	})
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
