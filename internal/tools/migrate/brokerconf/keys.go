package brokerconf

import (
	"fmt"
	"math"
	"slices"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// translatePlainKeys handles the keys that are a flag under another name.
func translatePlainKeys(conf *confFile, flags *flagValues) {
	for _, k := range []struct {
		key, flag string
		read      func(key string) string
	}{
		{"brokerClusterName", "cluster", conf.text},
		{"brokerName", "broker-name", conf.text},
		{"namesrvAddr", "namesrv", conf.word},
		{"storePathRootDir", "dir", conf.path},
		{"mappedFileSizeCommitLog", "segment-size", conf.amount(1, math.MaxInt64, "")},
		{"uringmqRetentionSize", "retention-size", conf.word}, // RocketMQ has no key for it
		{"flushIntervalCommitLog", "flush-interval", conf.amount(1, math.MaxInt32, "ms")},
		{"maxMessageSize", "max-message-size", conf.amount(1, math.MaxInt32, "")},
		{"maxTransferCountOnMessageInMemory", "max-pull-messages", func(key string) string { return pullCount(conf, key) }},
		{"autoCreateTopicEnable", "auto-create-topics", conf.boolean},
		{"autoCreateSubscriptionGroup", "auto-create-groups", conf.boolean},
		{"defaultTopicQueueNums", "default-queues", conf.amount(1, math.MaxInt32, "")},
		{"brokerPermission", "permission", conf.amount(0, 15, "")},
		{"enablePropertyFilter", "sql-filters", conf.boolean},
		{"messageDelayLevel", "delay-levels", conf.word},
		{"timerMaxDelaySec", "timer-max-delay", conf.amount(1, math.MaxInt32, "s")},
		{"transactionTimeOut", "transaction-timeout", conf.amount(0, math.MaxInt32, "ms")},
		{"transactionCheckInterval", "transaction-check-interval", conf.amount(1, math.MaxInt32, "ms")},
		{"transactionCheckMax", "transaction-check-max", conf.amount(1, math.MaxInt32, "")},
		{"serverChannelMaxIdleTimeSeconds", "idle-timeout", conf.amount(1, math.MaxInt32, "s")},
	} {
		flags.set(k.flag, k.read(k.key), k.key)
	}
}

// pullCount lowers a count that no pull reaches. Clients accept fewer messages than they asked for, so the file still starts.
func pullCount(conf *confFile, key string) string {
	count, ok := conf.number(key, 1, math.MaxInt32)
	if !ok {
		return ""
	}
	if count > store.MaxReadCount {
		conf.warn(key, "is %d, but a pull gets at most %d messages", count, store.MaxReadCount)
	}
	return fmt.Sprint(min(count, store.MaxReadCount))
}

// translateTrace has one flag for two keys: making the topic for traces, and telling clients to send them.
func translateTrace(conf *confFile, flags *flagValues) {
	switch topic, on := conf.isOn("traceTopicEnable"), conf.boolean("traceOn"); {
	case topic && on == "false":
		conf.note("traceOn", "is false, so the topic for traces is not made either")
	case topic || on == "true":
		flags.set("trace", "true", "traceTopicEnable", "traceOn")
	}
}

func rejectUnsupported(conf *confFile, flags *flagValues) {
	const (
		listNamesrv = "list the name servers in namesrvAddr"
		noLmq       = "there are no light message queues"
	)
	for _, k := range []struct {
		key   string
		asked func(key string) bool
		why   string
	}{
		{"controllerDLegerPeers", conf.has, "this is a controller's file, and etcd takes its place: give each broker --etcd"},
		{"brokerConfigPaths", conf.has, "a container cannot hold another"},
		{"enableControllerInNamesrv", conf.isOn, "this is a name server's file, and etcd takes its controller's place: give each broker --etcd"},
		{"enableLmq", conf.isOn, noLmq},
		{"enableMultiDispatch", conf.isOn, noLmq},
		{"messageStorePlugIn", conf.has, "the store takes no plug-ins"},
		{"fetchNamesrvAddrByAddressServer", func(key string) bool { return conf.isOn(key) && flags.effective("namesrv") == "" }, listNamesrv},
		{"fetchNameSrvAddrByDnsLookup", conf.isOn, listNamesrv},
		{"lockInStrictMode", conf.isOn, "a queue's lock is on one node only"},
		{"rejectTransactionMessage", conf.isOn, "transactions are always taken"},
		{"rejectPullConsumerEnable", conf.isOn, "pull consumers are always served"},
		{"duplicationEnable", conf.isOn, "producers do not choose their messages' offsets"},
		{"timerStopEnqueue", conf.isOn, "timers cannot be paused"},
		{"timerStopDequeue", conf.isOn, "timers cannot be paused"},
		{"startAcceptSendRequestTimeStamp", conf.isAhead, "sends are taken from the start: give --permission 4 until then"},
		{"socksProxyConfig", func(key string) bool { return !slices.Contains([]string{"", "{}"}, conf.raw(key)) }, "the broker calls others directly"},
		{"msgTraceTopicName", func(key string) bool { return conf.has(key) && conf.word(key) != topics.Trace }, "traces go to " + topics.Trace},
		{"defaultMessageRequestMode", func(key string) bool { return conf.oneOf(key, "PULL", "POP") == "POP" }, "Java's push consumers pull, unless uringmq group gives their group the mode pop"},
	} {
		if k.asked(k.key) {
			conf.reject(k.key, "is not supported: %s", k.why)
		}
	}
}

// warnOfUnmet handles the features that this broker lacks, where clients could notice that but no message is at risk.
func warnOfUnmet(conf *confFile) {
	for _, k := range []struct{ key, value, instead string }{
		{"timerWheelEnable", "false", "timers are always taken"},
		{"messageIndexEnable", "false", "keys are always indexed"},
		{"longPollingEnable", "false", "a pull waits for as long as it asks to"},
		{"notifyConsumerIdsChangedEnable", "false", "a group always hears when its members change"},
		{"storeReplyMessageEnable", "true", "a reply goes to its requester and is not stored"},
		{"disableConsumeIfConsumerReadSlowly", "true", "a group that falls behind goes on consuming"},
		{"coldDataFlowControlEnable", "true", "the limit on reads from the disk is --cold-read-rate"},
		{"haFlowControlEnable", "true", "only a slave that is catching up is slowed, to a fixed rate"},
		{"enableCleanExpiredOffset", "true", "offsets stay until their group is deleted"},
	} {
		if conf.boolean(k.key) == k.value {
			conf.warn(k.key, "is %s, which has no effect: %s", k.value, k.instead)
		}
	}
	conf.boolean("recallMessageEnable") // Recall is always served, and false is only Apache's default.
}
