package brokerconf

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/uringmq/uringmq/test/harness"
)

// translate reads text as a file. Given has flags as in "dir=/a role=slave".
func translate(t *testing.T, text, given string) (*Translation, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "broker.conf")
	harness.Must(t, os.WriteFile(path, []byte(text), 0o600))
	flags := map[string]string{}
	for flag := range strings.FieldsSeq(given) {
		name, value, _ := strings.Cut(flag, "=")
		flags[name] = value
	}
	brokers, err := Load(path, flags)
	if err != nil {
		return nil, err
	}
	return brokers[0], nil
}

func flagsOf(file *Translation) string {
	var flags []string
	for _, s := range file.Settings {
		flags = append(flags, s.Flag+"="+s.Value)
	}
	slices.Sort(flags)
	return strings.Join(flags, " ")
}

func lines(words string) string { return strings.ReplaceAll(words, " ", "\n") }

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const (
		clean = "brokerName=b\n# 刷盘方式\nflushDiskType=SYNC_FLUSH\nmessageDelayLevel=1s 5s\nautoCreateTopicEnable=false\n"
		want  = "auto-create-topics=false broker-name=b delay-levels=1s 5s flush=sync replica-listen=127.0.0.1:10912 role=async-master"
	)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	gbk, _ := simplifiedchinese.GBK.NewEncoder().String(clean)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replace("\n", "\r\n"))
	for name, text := range map[string]string{
		"clean":              clean,
		"byte-order mark":    "\ufeff" + clean,
		"UTF-16":             utf16,
		"comments in GBK":    gbk,
		"CRLF":               replace("\n", "\r\n"),
		"CR":                 replace("\n", "\r"),
		"no last line end":   strings.TrimSpace(clean),
		"stray spaces":       replace("=", " \t= ", "\n", "  \n  "),
		"pasted spaces":      replace("=", "\u00a0=\u00a0", "\n", "\u200b\n\u3000"),
		"colons":             replace("=", ": "),
		"letter case":        replace("SYNC_FLUSH", "Sync_flush", "false", "FALSE", "brokerName", "BrokerName"),
		"repeated keys":      "brokerName=a\nflushDiskType=nonsense\n" + clean,
		"trailing comments":  replace("=b", "=b  # 名字", "FLUSH", "FLUSH#同步"),
		"other comments":     clean + "!brokerName=x\n;brokerName=x\n//brokerName=x\n＃brokerName=x\n",
		"a continued line":   replace("1s ", "1s \\\r\n    "),
		"an empty value":     clean + "namesrvAddr=\n",
		"files concatenated": "\ufeff# one\n\ufeff" + clean,
	} {
		file, err := translate(t, text, "")
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := flagsOf(file); got != want || len(file.Warnings)+len(file.Unknown) > 0 {
			t.Errorf("%s: got %s, warnings %q, unknown keys %q", name, got, file.Warnings, file.Unknown)
		}
	}
}

func TestKeysBecomeFlags(t *testing.T) {
	for _, c := range []struct{ file, given, want string }{
		{"fileReservedTime=48 transactionTimeOut=500 timerMaxDelaySec=60", "", "retention-age=48h timer-max-delay=60s transaction-timeout=500ms"},
		{"storePathRootDir=/s storePathCommitLog=/s/commitlog", "", "dir=/s"},
		{"storePathRootDir=/s storePathCommitLog=/elsewhere", "dir=/d", ""},
		{"cleanFileForciblyEnable=true", "retention-size=9GiB", ""},
		{"cleanFileForciblyEnable=false diskSpaceCleanForciblyRatio=85", "", ""},
		{"traceTopicEnable=true", "", "trace=true"},
		{"traceTopicEnable=true traceOn=false", "", ""},
		{"aclEnable=true authenticationEnabled=true", "acl=a.yml", ""},

		{"listenPort=20911", "", "listen=127.0.0.1:20911"},
		{"brokerIP1=127.0.0.2", "", "advertise=127.0.0.2 listen=127.0.0.2:10911"},
		{"brokerIP1=192.0.2.1", "", "advertise=192.0.2.1 grpc-listen=0.0.0.0:8081 listen=0.0.0.0:10911 namesrv-listen=0.0.0.0:9876"},
		{"brokerIP1=192.0.2.1", "listen=127.0.0.1:1", "advertise=192.0.2.1"},
		{"brokerIP1=192.0.2.1 bindAddress=:: namesrvAddr=n:1;", "", "advertise=192.0.2.1 grpc-listen=[::]:8081 listen=[::]:10911 namesrv=n:1;"},
		{"bindAddress=0.0.0.0 metricsExporterType=prom", "listen=0.0.0.0:1", "grpc-listen=0.0.0.0:8081 http-listen=0.0.0.0:5557 namesrv-listen=0.0.0.0:9876"},

		{"brokerRole=ASYNC_MASTER brokerId=0 flushDiskType=ASYNC_FLUSH", "", "flush=async replica-listen=127.0.0.1:10912 role=async-master"},
		{"brokerRole=ASYNC_MASTER haListenPort=7", "", "replica-listen=127.0.0.1:7 role=async-master"},
		{"brokerRole=SYNC_MASTER flushDiskType=ASYNC_FLUSH inSyncReplicas=2 listenPort=8 brokerIP2=m", "", "listen=127.0.0.1:8 replica-advertise=m:9 replica-listen=127.0.0.1:9 role=sync-master"},
		{"brokerRole=SLAVE brokerId=2 haMasterAddress=m:9", "", "broker-id=2 master=m:9 role=slave"},
		{"brokerRole=SLAVE brokerId=2 haMasterAddress=m:9", "role=sync-master", "replica-listen=127.0.0.1:10912"},
		{"brokerRole=SLAVE brokerId=2 inSyncReplicas=3", "etcd=e:1", "min-in-sync=3 replica-listen=127.0.0.1:10912"},
	} {
		if file, err := translate(t, lines(c.file), c.given); err != nil {
			t.Errorf("%s: %v", c.file, err)
		} else if got := flagsOf(file); got != c.want {
			t.Errorf("%s, given %q:\n got %s\nwant %s", c.file, c.given, got, c.want)
		}
	}
}

func TestAnErrorNamesItsKey(t *testing.T) {
	t.Setenv("ROCKETMQ_HOME", "")
	for file, want := range map[string]string{
		"enableDLegerCommitLog=TRUE":                      "enableDLegerCommitLog is not supported",
		"enableLmq=true enableMultiDispatch=true":         "enableLmq is not supported: there are no light message queues\n  enableMultiDispatch is not",
		"enableLmq=yes":                                   `enableLmq has the unknown value "yes"`,
		"messageStorePlugIn=a.B":                          "messageStorePlugIn is not supported",
		"msgTraceTopicName=mine":                          "msgTraceTopicName is not supported",
		"aclEnable=true":                                  "aclEnable is true, but there is no plain_acl.yml",
		"aclEnable＝true":                                  "aclEnable is on a line with stray characters",
		"acl_enable=true":                                 "aclEnable is on a line with stray characters",
		"aclEnable=false AclEnable=true":                  "aclEnable is there as both",
		"authorizationEnabled=true":                       "authorizationEnabled asks for ACL 2.0",
		"tls.server.mode=enforcing":                       "tls.server.mode is not read",
		"brokerRole=SLAVE":                                "brokerId must be 1 or more",
		"fetchNamesrvAddrByAddressServer=true":            "list the name servers",
		"brokerConfigPaths=/no/such.conf":                 "cannot read /no/such.conf, which brokerConfigPaths",
		"maxMessageSize=1024*1024":                        "maxMessageSize is",
		"listenPort=65536":                                "listenPort is",
		"brokerIP1=192.0.2.1:10911":                       "brokerIP1 is",
		"readOnlyCommitLogStorePaths=.":                   "holds a part of RocketMQ's log",
		`storePathRootDir=D:\rocketmq`:                    "storePathRootDir has a control character",
		"storePathRootDir=/\xd6\xd0":                      "storePathRootDir has a value that is not UTF-8",
		"b\x00r\x00":                                      "NUL bytes",
		"#" + strings.Repeat("x", maxFileSize) + " a=too": "larger than the limit",
	} {
		if _, err := translate(t, lines(file), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", file, err, want)
		}
	}
}

func TestLeftoverKeysAreListed(t *testing.T) {
	file, err := translate(t, lines("mapedFileSizeCommitLog=1 sendMessageThreadPoolNums=4 enableLmq=false other=2 [broker]"), "")
	harness.Must(t, err)
	if got := fmt.Sprint(file.Unknown, file.Ignored, len(file.Warnings)); got != "[mapedFileSizeCommitLog other] [sendMessageThreadPoolNums] 1" {
		t.Errorf("got %s", got)
	}
}

func TestNoSecretIsRepeated(t *testing.T) {
	for _, text := range []string{
		`initAuthenticationUser={"username":"u","password":"hunter2"}`,
		"initAuthenticationUser={\n\"password\":\"hunter2\"\n}",
		"secretKey=\nhunter2",
		"secretKey=\nhunter2==",
		"=hunter2",
		`secretKey=hunter2\u12`,
		"tls.server.keyPassword=hunter2",
		"storePathRootDir=/store\\\nsecretKey=hunter2",
		"listenPort=10911 secretKey=hunter2",
	} {
		file, err := translate(t, text, "")
		if said := fmt.Sprint(file, err); strings.Contains(said, "hunter2") {
			t.Errorf("%q gave %s", text, said)
		}
	}
}

func TestTheAccountsAreFoundWhereRocketMQKeepsThem(t *testing.T) {
	home := t.TempDir()
	t.Setenv("ROCKETMQ_HOME", home)
	accounts := filepath.Join(home, "conf", "acl", "plain_acl.yml")
	harness.Must(t, os.MkdirAll(filepath.Dir(accounts), 0o700))
	harness.Must(t, os.WriteFile(accounts, nil, 0o600))
	if file, err := translate(t, "aclEnable=true", ""); err != nil || flagsOf(file) != "acl="+accounts {
		t.Errorf("got %v, %v", file, err)
	}
	harness.Must(t, os.WriteFile(filepath.Join(home, "conf", "plain_acl.yml"), nil, 0o600))
	if _, err := translate(t, "aclEnable=true", ""); err == nil || !strings.Contains(err.Error(), "several files") {
		t.Errorf("two files gave %v", err)
	}
}
