package main

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

// serveFile returns the command for a broker that has its addresses from a file.
func serveFile(t *testing.T, text string, flags ...string) *exec.Cmd {
	command := child.Command("uringmq", "")
	command.Args = slices.Concat([]string{"uringmq", "serve", "--config", harness.WriteFile(t, text),
		"--dir", t.TempDir(), "--allow-volatile", "--segment-size", "16MiB"}, flags)
	return command
}

// awaitCopy sends a message to a master, and waits until its slave serves it.
func awaitCopy(t *testing.T, master, slave string) {
	q, conn := client.Queue{Topic: "orders"}, dial(t, master)
	must(t, conn.CreateTopic(t.Context(), q.Topic, 1))
	_, err := conn.Send(t.Context(), q, nil, []byte("copied"))
	must(t, err)
	harness.Eventually(t, "the slave has the message", func() bool {
		conn, err := client.Dial(t.Context(), slave)
		if err != nil {
			return false
		}
		defer conn.Close()
		pulled, err := conn.Pull(t.Context(), q.PullRequest(0, 1, "*", 0))
		return err == nil && len(pulled.Records) == 1 && string(pulled.Records[0].Body()) == "copied"
	})
}

func TestASlaveCopiesByTheFilesOfRocketMQ(t *testing.T) {
	t.Parallel()
	master := start(t, serveFile(t, "brokerName=b\nbrokerId=0\nbrokerRole=ASYNC_MASTER\nlistenPort=0\n",
		"--namesrv-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"))
	slave := start(t, serveFile(t, "brokerName=b\nbrokerId=1\nbrokerRole=SLAVE\nlistenPort=0\nslaveReadEnable=false\n",
		"--namesrv", master.Namesrv, "--http-listen", "127.0.0.1:0"))
	awaitCopy(t, master.Broker, slave.Broker)
}

func TestASlaveSaysThatItsMasterTakesNoReplicas(t *testing.T) {
	t.Parallel()
	master := start(t, serveCommandOn(t.TempDir()))
	slave := start(t, serveCommandOn(t.TempDir(), "--role", "slave", "--broker-id", "1", "--namesrv", master.Namesrv))
	harness.Eventually(t, "the slave warns", func() bool { return strings.Contains(slave.Log(), "master has no port for replicas") })
}

func TestAContainersFileRunsItsBrokers(t *testing.T) {
	t.Parallel()
	namesrv := start(t, exec.Command("uringmq", "namesrv", "--listen", "127.0.0.1:0"))
	broker := func(keys string) string {
		return harness.WriteFile(t, "brokerName=b\nlistenPort=0\nstorePathRootDir="+t.TempDir()+
			"\ninSyncReplicas=2\nminInSyncReplicas=1\nenableAutoInSyncReplicas=true\nenableSlaveActingMaster=true\n"+keys)
	}
	master, slave := broker("brokerRole=ASYNC_MASTER"), broker("brokerRole=SLAVE\nbrokerId=1")
	serve := func(flags ...string) *exec.Cmd {
		file := harness.WriteFile(t, "listenPort=10811\nnamesrvAddr="+namesrv.Namesrv+"\nbrokerConfigPaths="+master+":"+slave)
		return exec.Command("uringmq", append([]string{"serve", "--config", file, "--segment-size", "16MiB", "--http-listen", "127.0.0.1:0"}, flags...)...)
	}
	for words, flags := range map[string][]string{
		"its own storePathRootDir": {"--dir", t.TempDir()}, "its own storePathCommitLog": {"--commitlog-dir", t.TempDir()},
		"its own listenPort": {"--listen", "127.0.0.1:10911"}, "at least 128MiB": {"--memory", "200MiB"},
	} {
		if output, err := serve(append(flags, "--dry-run")...).CombinedOutput(); err == nil || !strings.Contains(string(output), words) {
			t.Errorf("%v gave %v: %s", flags, err, output)
		}
	}
	process := start(t, serve())
	address := func(file string) string {
		var match []string
		harness.Eventually(t, "the broker is ready", func() bool {
			match = regexp.MustCompile(`msg=ready file=` + regexp.QuoteMeta(file) + ` broker=(\S+) `).FindStringSubmatch(process.Log())
			return match != nil
		})
		return match[1]
	}
	awaitCopy(t, address(master), address(slave))
	must(t, process.Stop())
}
