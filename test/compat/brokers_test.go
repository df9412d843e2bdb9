//go:build system && !race

package compat

import (
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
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
	startApacheServer(t, s, stock.Jars(t, "rocketmq-namesrv", java5), "namesrv.NamesrvStartup", fmt.Sprint("listenPort=", namesrvPort))
	settings = append(settings, "metricsExporterType=PROM", "metricsPromExporterHost=127.0.0.1", fmt.Sprint("metricsPromExporterPort=", first+3))
	startApacheBroker(t, s, stock.WithoutReplicas(t, stock.Jars(t, "rocketmq-broker", java5)), settings...)
	return s
}

// startApacheBroker starts Apache's broker. The given settings override the usual ones.
func startApacheBroker(t *testing.T, s *deployment, classPath string, settings ...string) *exec.Cmd {
	return startApacheServer(t, s, classPath, "broker.BrokerStartup", slices.Concat(stock.BrokerSettings(s.namesrv, s.broker), []string{
		"messageDelayLevel=" + delayLevels,
		"recallMessageEnable=true",
		fmt.Sprint("transactionTimeOut=", transactionTimeout.Milliseconds()),
		fmt.Sprint("transactionCheckInterval=", transactionCheckInterval.Milliseconds()),
		fmt.Sprint("transactionCheckMax=", transactionCheckMax),
	}, settings)...)
}

func startApacheServer(t *testing.T, s *deployment, classPath, class string, settings ...string) *exec.Cmd {
	return stock.StartConfigured(t, s.namesrv, s.tls, classPath, class, settings...)
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
