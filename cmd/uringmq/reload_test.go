package main

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

// runAt runs a command against a name server, and returns its output and whether its exit status was 0.
func runAt(t *testing.T, namesrv string, args ...string) (stdout, stderr string, ok bool) {
	t.Helper()
	var errOut strings.Builder
	command := exec.CommandContext(t.Context(), "uringmq", slices.Concat(args, []string{"--namesrv", namesrv})...)
	command.Stderr = &errOut
	out, err := command.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		must(t, err)
	}
	return string(out), errOut.String(), err == nil
}

// A reloaded is a broker with a file that the test changes.
type reloaded struct {
	*child.Process
	t    *testing.T
	file string
}

func startWithFile(t *testing.T, text string, flags ...string) *reloaded {
	file := harness.WriteFile(t, text)
	return &reloaded{start(t, serveCommandOn(t.TempDir(), append(flags, "--config", file)...)), t, file}
}

var reloadEnds = regexp.MustCompile(`msg="(cannot reload|reloaded) .*\n`)

// reload returns what the broker logs for the file.
func (b *reloaded) reload(text string) string {
	b.t.Helper()
	before := len(b.Log())
	must(b.t, os.WriteFile(b.file, []byte(text), 0o600))
	must(b.t, b.Signal(syscall.SIGHUP))
	harness.Eventually(b.t, "the reload has ended", func() bool { return reloadEnds.MatchString(b.Log()[before:]) })
	return b.Log()[before:]
}

func (b *reloaded) logs(text string, want ...string) {
	b.t.Helper()
	logged := b.reload(text)
	for _, words := range want {
		if !strings.Contains(logged, words) {
			b.t.Errorf("for %q the log lacks %q:\n%s", text, words, logged)
		}
	}
}

func (b *reloaded) setting(name string) wire.Setting {
	b.t.Helper()
	out, errOut, _ := runAt(b.t, b.Namesrv, "settings", "--all", "--json")
	var node admin.NodeSettings
	if err := json.Unmarshal([]byte(out), &node); err != nil {
		b.t.Fatal(err, errOut)
	}
	return node.Settings.Settings[slices.IndexFunc(node.Settings.Settings, func(s wire.Setting) bool { return s.Name == name })]
}

func (b *reloaded) shows(pattern string) {
	b.t.Helper()
	harness.Eventually(b.t, "the metrics show "+pattern, func() bool {
		response, err := http.Get("http://" + b.HTTP + "/metrics")
		must(b.t, err)
		page, err := io.ReadAll(response.Body)
		must(b.t, errors.Join(err, response.Body.Close()))
		return regexp.MustCompile(`(?m)^` + pattern + `$`).Match(page)
	})
}

var orders = client.Queue{Topic: "orders"}

func TestSIGHUPChangesRetentionAndPermission(t *testing.T) {
	t.Parallel()
	b := startWithFile(t, "fileReservedTime=-1\n", "--segment-size", "1MiB")
	conn := dial(t, b.Broker)
	must(t, conn.CreateTopic(t.Context(), orders.Topic, 1))
	for range 32 {
		_, err := conn.Send(t.Context(), orders, nil, make([]byte, 256<<10))
		must(t, err)
	}
	expiresBelow := func(offset int64) {
		harness.Eventually(t, "the oldest messages have expired", func() bool {
			oldest, err := conn.Offset(t.Context(), orders.Request(wire.GetMinOffset))
			must(t, err)
			return oldest >= offset
		})
	}

	b.logs("fileReservedTime=-1\r\nuringmqRetentionSize = 6MiB\r\nbrokerPermission=4", "flag=--retention-size from=0 to=6MiB", "reloaded the settings")
	shares, err := dial(t, b.Namesrv).Route(t.Context(), orders.Topic)
	must(t, err)
	if _, err := conn.Send(t.Context(), orders, nil, []byte("b")); !client.HasCode(err, wire.NoPermission) || shares[0].Writable {
		t.Errorf("with the permission 4 a send gives %v, and the route is %+v", err, shares)
	}
	expiresBelow(8)

	b.logs("fileReservedTime=0\nuringmqRetentionSize=0\nbrokerPermission=6\n", "flag=--retention-age from=0s to=1s")
	_, err = conn.Send(t.Context(), orders, nil, []byte("b"))
	must(t, err)
	expiresBelow(28)
	if got := b.setting("retention-age"); got.Value != "1s" || got.SetBy != "fileReservedTime in "+b.file {
		t.Errorf("the running retention age is %+v", got)
	}
}

func TestABadOrHalfWrittenFileChangesNothing(t *testing.T) {
	t.Parallel()
	const first = "brokerPermission=6\nfileReservedTime=48\n"
	b := startWithFile(t, first+"fileReservedTime=720\n")
	for text, words := range map[string]string{
		"":                     "is empty",
		"brokerPermission=4\n": "no longer sets --retention-age",
		"brokerPermission=4\nfileReservedTime=\n":  "write fileReservedTime=72",
		"brokerPermission=4\nfileReservedTime=7":   "may be cut off",
		"brokerPermission=4\nfileReservedTime=x\n": "fileReservedTime",
		first: "has only lost its end",
		"brokerPermission=9\nfileReservedTime=999\n":                            "--permission",
		"brokerPermission=4\nfileReservedTime=999\nuringmqRetentionSize=1MiB\n": "less than 3 segments",
		"brokerPermission=4\nfileReservedTime=999\nenableLmq=true\n":            "enableLmq",
	} {
		b.logs(text, "cannot reload the settings, so nothing has changed", words)
	}
	b.shows(`uringmq_reload_failed{.*} 1`)
	b.shows(`rocketmq_broker_permission{.*} 6`)
	out, errOut, _ := runAt(t, b.Namesrv, "settings", "broker-a")
	if !regexp.MustCompile(`retention-age +720h0m0s +fileReservedTime in`).MatchString(out) || !strings.Contains(errOut, "has failed, and changed nothing") {
		t.Errorf("settings prints:\n%s%s", out, errOut)
	}
	b.logs("fileReservedTime=999", "from=720h0m0s to=999h0m0s")
	b.shows(`uringmq_reload_failed{.*} 0`)
}

func TestAReloadNamesTheChangesThatItCannotMake(t *testing.T) {
	t.Parallel()
	b := startWithFile(t, "fileReservedTime=48\nmaxMessageSize=1024\n", "--retention-age", "100h")
	b.logs("fileReservedTime=24\ndefaultTopicQueueNums=2\nfileReserveTime=1\n", "key=fileReservedTime winner=--retention-age",
		`need a restart" file=`+b.file+` keys="maxMessageSize (--max-message-size); defaultTopicQueueNums (--default-queues)"`, "keys=fileReserveTime")
	b.shows(`uringmq_settings_awaiting_restart{.*} 2`)
	if got := b.setting("retention-age"); got.Value != "100h0m0s" || got.SetBy != "the command line" || got.Hides != "fileReservedTime" {
		t.Errorf("the running retention age is %+v", got)
	}
	if got := b.setting("default-queues"); got.Value != "8" || got.AfterRestart == nil || *got.AfterRestart != "2" {
		t.Errorf("the running default queues are %+v", got)
	}
}

func TestABadACLHoldsBackTheSettingsToo(t *testing.T) {
	t.Parallel()
	const users = "accounts:\n- {accessKey: root, secretKey: root-hunter2, admin: true}\n"
	acl, certificates := harness.WriteFile(t, users), harness.NewCertificates(t)
	credentials := []string{"--access-key", "root", "--secret-key-file", harness.WriteFile(t, "root-hunter2"), "--tls-ca", certificates.CA}
	b := startWithFile(t, "brokerPermission=6\n", append([]string{"--acl", acl, "--tls-cert", certificates.Cert, "--tls-key", certificates.Key}, credentials...)...)
	hasPermission := func(want string) {
		t.Helper()
		out, errOut, _ := runAt(t, b.Namesrv, append([]string{"settings", "--all"}, credentials...)...)
		if !regexp.MustCompile(` permission +`+want).MatchString(out) || strings.Contains(out+errOut, "hunter2") {
			t.Errorf("want the permission %s, and no secret:\n%s%s", want, out, errOut)
		}
	}
	must(t, os.WriteFile(acl, []byte(users+"- secretKey hunter2\n"), 0o600))
	b.logs("brokerPermission=4\n", "cannot reload the users and rights")
	hasPermission("6")
	must(t, os.WriteFile(acl, []byte(users), 0o600))
	b.logs("brokerPermission=4\n", "reloaded the users and rights, the certificates and credentials, the settings")
	hasPermission("4")
	if _, errOut, ok := runAt(t, b.Namesrv, append([]string{"drain", "broker-a", "--undo"}, credentials...)...); !ok || !strings.Contains(errOut, "--permission of 4") {
		t.Errorf("an undo says: %s", errOut)
	}
}

func TestASizeForAnotherDiskIsNotReloaded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	here, elsewhere := "storePathRootDir="+dir+"\n", "storePathRootDir="+t.TempDir()+"\n"
	file := harness.WriteFile(t, here+"uringmqRetentionSize=1GiB\n")
	command := serveCommandOn(dir, "--config", file)
	at := slices.Index(command.Args, "--dir")
	command.Args = slices.Delete(command.Args, at, at+2)
	b := &reloaded{start(t, command), t, file}

	b.logs(elsewhere+"uringmqRetentionSize=48MiB\n", "cannot reload", "meant for another disk")
	b.logs(elsewhere+"uringmqRetentionSize=1GiB\nbrokerPermission=4\n", "flag=--permission", "storePathRootDir (--dir)")
}
