package brokerconf

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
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
		{"maxMessageSize", "max-message-size", t.amount(1, math.MaxInt32, "")},
		{"maxTransferCountOnMessageInMemory", "max-pull-messages", t.pullCount},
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

// pullCount lowers a count that no pull reaches. Clients take a short answer as a matter of course, so the file still starts.
func (t *translator) pullCount(key string) string {
	count, ok := t.number(key, 1, math.MaxInt32)
	if !ok {
		return ""
	}
	if count > store.MaxReadCount {
		t.warn(key, "is %d, but a pull gets at most %d messages", count, store.MaxReadCount)
	}
	return fmt.Sprint(min(count, store.MaxReadCount))
}

func (t *translator) store() {
	switch mode := t.oneOf("flushDiskType", "SYNC_FLUSH", "ASYNC_FLUSH"); {
	case mode == "ASYNC_FLUSH" && (t.effective("role") == syncMaster || t.isGiven("etcd")):
		t.note("flushDiskType", "is ASYNC_FLUSH, but a node that waits for its replicas syncs too: the flush mode is sync")
	default:
		t.set("flush", strings.ToLower(strings.TrimSuffix(mode, "_FLUSH")), "flushDiskType")
	}
	for _, key := range []string{"deleteWhen", "diskMaxUsedSpaceRatio"} {
		if t.has(key) {
			t.note(key, "has no effect: a segment goes as soon as it expires, at any hour and however full the disk is")
		}
	}
}

// logDir places the log. RocketMQ spreads segments over several folders in turn, and this store keeps them in one.
func (t *translator) logDir() {
	const key = "storePathCommitLog"
	for dir := range strings.SplitSeq(t.path("readOnlyCommitLogStorePaths"), ",") {
		if files, _ := os.ReadDir(dir); len(files) > 0 && !t.isGiven("dir") {
			t.refuse("readOnlyCommitLogStorePaths", "names %s, which holds a part of RocketMQ's log: copy that store with `uringmq import`", dir)
		}
	}
	first, others, _ := strings.Cut(t.path(key), ",")
	switch {
	case first == "":
	case filepath.Clean(first) == filepath.Join(t.text("storePathRootDir"), segment.DirName) && t.has("storePathRootDir"):
	case t.isGiven("dir") && !t.isGiven("commitlog-dir"):
		// The file's paths are then usually those of RocketMQ's old store.
		t.warn(key, "gives way to --dir, which holds the log too: to keep the log apart, give --commitlog-dir")
	default:
		t.set("commitlog-dir", first, key)
	}
	if others != "" {
		t.warn(key, "has several folders, and the log is in one: %s will stay empty, so join the disks into one volume if the log needs their room", others)
	}
}

// retentionAge minds that 0 hours keeps nothing for RocketMQ, and everything for the flag.
func (t *translator) retentionAge() {
	const key = "fileReservedTime"
	switch hours, ok := t.number(key, math.MinInt32, math.MaxInt32); {
	case !ok:
	case hours < 0: // as getBrokerConfig reports it
		t.set("retention-age", "0", key)
		t.warn(key, "is negative, so messages are kept for ever, where RocketMQ would keep none")
	case hours == 0:
		t.set("retention-age", "1s", key)
		t.warn(key, "is 0, so a full segment goes as soon as the groups that consume it have read it")
	default:
		t.set("retention-age", fmt.Sprint(min(hours, maxHours), "h"), key)
	}
}

// forcedCleaning turns the share of the disk from which RocketMQ deletes young messages into a limit on the log's size.
func (t *translator) forcedCleaning() {
	const leastPercent, mostPercent = 30, 85 // RocketMQ's bounds; the upper one is its default
	forcibly := t.boolean("cleanFileForciblyEnable")
	percent, hasPercent := t.number("diskSpaceCleanForciblyRatio", 0, 100)
	if forcibly == "false" || forcibly == "" && !hasPercent || t.isGiven("retention-size") {
		return
	}
	if !hasPercent {
		percent = mostPercent
	}
	percent = min(max(percent, leastPercent), mostPercent)
	size := diskSize(cmp.Or(t.effective("commitlog-dir"), t.effective("dir"), node.DefaultDir))
	if size == 0 {
		t.refuse("cleanFileForciblyEnable", "asks to delete messages when the disk fills, and the disk's size is unknown: give --retention-size")
		return
	}
	mebibytes := size / 100 * percent >> 20
	t.set("retention-size", fmt.Sprint(mebibytes, "MiB"), "cleanFileForciblyEnable", "diskSpaceCleanForciblyRatio")
	t.warn("cleanFileForciblyEnable", "is on, so the oldest messages go, read or not, once the log takes %d%% of the disk. "+
		"Other files do not count: if the disk is shared, give a smaller --retention-size", percent)
}

// diskSize is that of the file system where dir is, or will be made.
func diskSize(dir string) int64 {
	for {
		if size, parent := disk.SpaceOf(dir).Size, filepath.Dir(dir); size > 0 || parent == dir {
			return size
		}
		dir = filepath.Dir(dir)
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
		listNamesrv = "list the name servers in namesrvAddr"
		noLmq       = "there are no light message queues"
	)
	for _, k := range []struct {
		key   string
		asked func(key string) bool
		why   string
	}{
		{"controllerDLegerPeers", t.has, "this is a controller's file, and etcd takes its place: give each broker --etcd"},
		{"brokerConfigPaths", t.has, "a container cannot hold another"},
		{"enableControllerInNamesrv", t.isOn, "this is a name server's file, and etcd takes its controller's place: give each broker --etcd"},
		{"enableLmq", t.isOn, noLmq},
		{"enableMultiDispatch", t.isOn, noLmq},
		{"messageStorePlugIn", t.has, "the store takes no plug-ins"},
		{"fetchNamesrvAddrByAddressServer", func(key string) bool { return t.isOn(key) && t.effective("namesrv") == "" }, listNamesrv},
		{"fetchNameSrvAddrByDnsLookup", t.isOn, listNamesrv},
		{"lockInStrictMode", t.isOn, "a queue's lock is on one node only"},
		{"rejectTransactionMessage", t.isOn, "transactions are always taken"},
		{"rejectPullConsumerEnable", t.isOn, "pull consumers are always served"},
		{"duplicationEnable", t.isOn, "producers do not choose their messages' offsets"},
		{"timerStopEnqueue", t.isOn, "timers cannot be paused"},
		{"timerStopDequeue", t.isOn, "timers cannot be paused"},
		{"startAcceptSendRequestTimeStamp", t.isAhead, "sends are taken from the start: give --permission 4 until then"},
		{"socksProxyConfig", func(key string) bool { return !slices.Contains([]string{"", "{}"}, t.raw(key)) }, "the broker calls others directly"},
		{"msgTraceTopicName", func(key string) bool { return t.has(key) && t.word(key) != topics.Trace }, "traces go to " + topics.Trace},
		{"defaultMessageRequestMode", func(key string) bool { return t.oneOf(key, "PULL", "POP") == "POP" }, "consumers pull, and POP is refused"},
	} {
		if k.asked(k.key) {
			t.refuse(k.key, "is not supported: %s", k.why)
		}
	}
}

// isAhead reports whether key has a time, in Unix milliseconds, that is yet to come.
func (t *translator) isAhead(key string) bool {
	millis, _ := t.number(key, math.MinInt64, math.MaxInt64)
	return millis > time.Now().UnixMilli()
}

// unmet warns of keys that clients could notice the lack of, and that put no message at risk.
func (t *translator) unmet() {
	for _, k := range []struct{ key, value, instead string }{
		{"timerWheelEnable", "false", "timers are always taken"},
		{"recallMessageEnable", "true", "a request to recall a timer gets an error"},
		{"messageIndexEnable", "false", "keys are always indexed"},
		{"longPollingEnable", "false", "a pull waits for as long as it asks to"},
		{"notifyConsumerIdsChangedEnable", "false", "a group always hears when its members change"},
		{"storeReplyMessageEnable", "true", "a reply goes to its requester and is not stored"},
		{"disableConsumeIfConsumerReadSlowly", "true", "a group that falls behind goes on consuming"},
		{"coldDataFlowControlEnable", "true", "the limit on reads from the disk is --cold-read-rate"},
		{"haFlowControlEnable", "true", "only a slave that is catching up is slowed, to a fixed rate"},
		{"enableCleanExpiredOffset", "true", "offsets stay until their group is deleted"},
	} {
		if t.boolean(k.key) == k.value {
			t.warn(k.key, "is %s, which has no effect: %s", k.value, k.instead)
		}
	}
}
