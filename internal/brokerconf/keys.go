package brokerconf

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"github.com/uringmq/uringmq/internal/topics"
)

// maxHours is a century, which a time.Duration holds.
const maxHours = 100 * 365 * 24

// plainKeys are each one flag under another name.
func (t *translator) plainKeys() {
	for _, k := range []struct {
		key, flag string
		read      func(key string) string
	}{
		{"brokerClusterName", "cluster", t.text},
		{"brokerName", "broker-name", t.text},
		{"namesrvAddr", "namesrv", t.word},
		{"storePathRootDir", "dir", t.path},
		{"mappedFileSizeCommitLog", "segment-size", t.amount(1, math.MaxInt64, "")},
		{"flushIntervalCommitLog", "flush-interval", t.amount(1, math.MaxInt32, "ms")},
		{"fileReservedTime", "retention-age", t.amount(1, maxHours, "h")}, // with 0, RocketMQ keeps nothing and the flag everything
		{"maxMessageSize", "max-message-size", t.amount(1, math.MaxInt32, "")},
		{"autoCreateTopicEnable", "auto-create-topics", t.boolean},
		{"autoCreateSubscriptionGroup", "auto-create-groups", t.boolean},
		{"defaultTopicQueueNums", "default-queues", t.amount(1, math.MaxInt32, "")},
		{"brokerPermission", "permission", t.amount(0, 15, "")},
		{"enablePropertyFilter", "sql-filters", t.boolean},
		{"messageDelayLevel", "delay-levels", t.word},
		{"timerMaxDelaySec", "timer-max-delay", t.amount(1, math.MaxInt32, "s")},
		{"transactionTimeOut", "transaction-timeout", t.amount(0, math.MaxInt32, "ms")},
		{"transactionCheckInterval", "transaction-check-interval", t.amount(1, math.MaxInt32, "ms")},
		{"transactionCheckMax", "transaction-check-max", t.amount(1, math.MaxInt32, "")},
		{"serverChannelMaxIdleTimeSeconds", "idle-timeout", t.amount(1, math.MaxInt32, "s")},
	} {
		t.set(k.flag, k.read(k.key), k.key)
	}
}

func (t *translator) amount(least, most int64, unit string) func(key string) string {
	return func(key string) string {
		if number, ok := t.number(key, least, most); ok {
			return fmt.Sprint(number, unit)
		}
		return ""
	}
}

func (t *translator) store() {
	switch mode := t.oneOf("flushDiskType", "SYNC_FLUSH", "ASYNC_FLUSH"); {
	case mode == "ASYNC_FLUSH" && (t.effective("role") == syncMaster || t.isGiven("etcd")):
		t.note("flushDiskType", "is ASYNC_FLUSH, but a node that waits for its replicas syncs too: the flush mode is sync")
	default:
		t.set("flush", strings.ToLower(strings.TrimSuffix(mode, "_FLUSH")), "flushDiskType")
	}
	if log := t.path("storePathCommitLog"); log != "" && !t.isGiven("dir") {
		root := t.effective("dir")
		if within, err := filepath.Rel(root, log); root == "" || err != nil || !filepath.IsLocal(within) || strings.Contains(log, ",") {
			t.refuse("storePathCommitLog", "is not one folder within storePathRootDir, and the store is one directory: remove the key, and put storePathRootDir on the disk for the log")
		}
	}
	for _, key := range []string{"deleteWhen", "diskMaxUsedSpaceRatio"} {
		if t.has(key) {
			t.note(key, "has no effect: a segment goes as soon as it expires, at any hour and however full the disk is")
		}
	}
	const early = "asks to delete messages before their age when the disk fills, which takes --retention-size: give that, or remove the key"
	switch forcibly, hasRatio := t.boolean("cleanFileForciblyEnable"), t.has("diskSpaceCleanForciblyRatio"); {
	case t.isGiven("retention-size"):
	case forcibly == "true":
		t.refuse("cleanFileForciblyEnable", early)
	case forcibly == "" && hasRatio:
		t.refuse("diskSpaceCleanForciblyRatio", early)
	}
}

// trace has one flag for two keys: making the topic for traces, and telling clients to send them.
func (t *translator) trace() {
	switch topic, on := t.isOn("traceTopicEnable"), t.boolean("traceOn"); {
	case topic && on == "false":
		t.note("traceOn", "is false, so the topic for traces is not made either")
	case topic || on == "true":
		t.set("trace", "true", "traceTopicEnable", "traceOn")
	}
}

func (t *translator) unsupported() {
	const (
		useEtcd     = "failover is by --etcd"
		listNamesrv = "list the name servers in namesrvAddr"
		noLmq       = "there are no light message queues"
	)
	for _, k := range []struct {
		key   string
		asked func(key string) bool
		why   string
	}{
		{"enableDLegerCommitLog", t.isOn, useEtcd},
		{"enableControllerMode", t.isOn, useEtcd},
		{"enableSlaveActingMaster", t.isOn, useEtcd},
		{"enableRemoteEscape", t.isOn, useEtcd},
		{"controllerDLegerPeers", t.has, "this is a controller's file, and " + useEtcd},
		{"brokerConfigPaths", t.has, "run one process for each of the files that it names"},
		{"enableControllerInNamesrv", t.isOn, "this is a name server's file, and " + useEtcd},
		{"enableLmq", t.isOn, noLmq},
		{"enableMultiDispatch", t.isOn, noLmq},
		{"messageStorePlugIn", t.has, "the store takes no plug-ins"},
		{"readOnlyCommitLogStorePaths", t.has, "the store is one directory"},
		{"fetchNamesrvAddrByAddressServer", t.isOn, listNamesrv},
		{"fetchNameSrvAddrByDnsLookup", t.isOn, listNamesrv},
		{"lockInStrictMode", t.isOn, "a queue's lock is on one node only"},
		{"rejectTransactionMessage", t.isOn, "transactions are always taken"},
		{"rejectPullConsumerEnable", t.isOn, "pull consumers are always served"},
		{"msgTraceTopicName", func(key string) bool { return t.has(key) && t.word(key) != topics.Trace }, "traces go to " + topics.Trace},
		{"defaultMessageRequestMode", func(key string) bool { return t.oneOf(key, "PULL", "POP") == "POP" }, "consumers pull, and POP is refused"},
	} {
		if k.asked(k.key) {
			t.refuse(k.key, "is not supported: %s", k.why)
		}
	}
}
