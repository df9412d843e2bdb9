package stock

import (
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/test/harness"
)

// BrokerSettings are those of a small broker of Apache's at a loopback address. Later settings override them.
func BrokerSettings(namesrv, address string) []string {
	_, port, _ := net.SplitHostPort(address)
	return []string{
		"listenPort=" + port,
		"namesrvAddr=" + namesrv,
		"brokerIP1=127.0.0.1",
		"brokerIP2=127.0.0.1",
		"brokerClusterName=" + node.DefaultCluster,
		"brokerName=" + node.DefaultBrokerName,
		"transactionOpBatchInterval=100", // otherwise it checks transactions that ended in the last 3 s
		"enablePropertyFilter=true",
		"traceTopicEnable=true",
		"enableMixedMessageType=true",
		"brokerFastFailureEnable=false", // otherwise it rejects sends on a slow host
		"mappedFileSizeCommitLog=67108864",
		"mappedFileSizeConsumeQueue=200000",
		"maxHashSlotNum=10000",
		"maxIndexNum=100000",
	}
}

// WithoutReplicas adds a plugin to the class path of a 5.x broker, which keeps it from listening for replicas on every address.
func WithoutReplicas(t testing.TB, classPath string) string {
	dir := t.TempDir()
	plugin, err := fs.Sub(files, "testdata/plugin")
	harness.Must(t, err)
	harness.Must(t, os.CopyFS(dir, plugin))
	harness.MustRun(t, Javac(classPath, dir, filepath.Join(dir, "NoReplicas.java")))
	return dir + ":" + classPath
}

// StartConfigured starts a name server or a broker, by its class below org.apache.rocketmq. With certificates it accepts TLS too.
func StartConfigured(t testing.TB, namesrv string, tls *harness.Certificates, classPath, class string, settings ...string) *exec.Cmd {
	home := t.TempDir()
	file := filepath.Join(home, "settings")
	harness.Must(t, os.WriteFile(file, []byte("bindAddress=127.0.0.1\n"+strings.Join(settings, "\n")), 0o600))
	SilenceLogs(t, home, "conf/logback_broker.xml", "conf/logback_namesrv.xml") // 4.9 does not start without them
	var options []string
	if tls != nil {
		options = []string{"-Dtls.test.mode.enable=false", "-Dtls.server.certPath=" + tls.Cert, "-Dtls.server.keyPath=" + tls.Key}
	}
	command := Java(namesrv, home, classPath, append(options, "org.apache.rocketmq."+class, "-c", file)...)
	StartServer(t, class, command, "boot success")
	return command
}

// StartServer starts a server, and waits until it prints the words that say that it is ready.
func StartServer(t testing.TB, server string, command *exec.Cmd, words string) {
	log := filepath.Join(command.Dir, "output")
	output, err := os.Create(log)
	harness.Must(t, err)
	command.Stdout, command.Stderr = output, output
	harness.StartUntilCleanup(t, command)
	harness.Must(t, output.Close())
	var printed []byte
	defer func() {
		if t.Failed() {
			t.Logf("%s printed: %s", server, printed)
		}
	}()
	harness.Eventually(t, server+" has started", func() bool {
		var err error
		printed, err = os.ReadFile(log)
		harness.Must(t, err)
		return strings.Contains(string(printed), words)
	})
}
