package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// brokerConfig answers with the settings in the form of RocketMQ's broker.conf.
func (s *session) brokerConfig(request *wire.Command) error {
	options, itoa := s.store.Options(), func(n int64) string { return strconv.FormatInt(n, 10) }
	settings := map[string]string{
		"brokerClusterName":           s.config.Cluster,
		"brokerName":                  s.config.Name,
		"brokerId":                    itoa(s.config.ID),
		"brokerRole":                  cmp.Or(s.config.Role, "ASYNC_MASTER"),
		"brokerPermission":            strconv.Itoa(s.config.Permission),
		"brokerIP1":                   s.conn.Local.Addr().String(),
		"bindAddress":                 s.config.Address.Addr().String(),
		"listenPort":                  itoa(int64(s.config.Address.Port())),
		"namesrvAddr":                 s.config.Namesrv,
		"storePathRootDir":            s.store.Dir(),
		"flushDiskType":               "ASYNC_FLUSH",
		"flushIntervalCommitLog":      itoa(options.FlushInterval.Milliseconds()),
		"syncFlushTimeout":            itoa(storeTimeout.Milliseconds()),
		"mappedFileSizeCommitLog":     itoa(options.SegmentSize),
		"fileReservedTime":            strconv.FormatFloat(options.RetentionAge.Hours(), 'f', -1, 64),
		"maxMessageSize":              strconv.Itoa(s.config.MaxMessageSize),
		"defaultTopicQueueNums":       strconv.Itoa(s.config.DefaultQueues),
		"autoCreateTopicEnable":       strconv.FormatBool(s.config.AutoCreateTopics),
		"autoCreateSubscriptionGroup": strconv.FormatBool(s.config.AutoCreateGroups),
		"enablePropertyFilter":        strconv.FormatBool(s.config.SQLFilters),
		"useServerSideResetOffset":    "true",
		"storeReplyMessageEnable":     "false",
		"regionId":                    region,
		"traceOn":                     strconv.FormatBool(s.config.Trace),
		"traceTopicEnable":            strconv.FormatBool(s.config.Trace),
		"msgTraceTopicName":           topics.Trace,
		"messageDelayLevel":           s.config.DelayLevels.String(),
		"timerMaxDelaySec":            itoa(int64(s.config.TimerMaxDelay.Seconds())),
		"timerPrecisionMs":            "1",
		"transactionTimeOut":          itoa(s.config.Transactions.Timeout.Milliseconds()),
		"transactionCheckInterval":    itoa(s.config.Transactions.Interval.Milliseconds()),
		"transactionCheckMax":         strconv.Itoa(s.config.Transactions.MaxChecks),
		"uringmqCompress":             string(options.Compression),
		"uringmqDedupWindow":          s.config.DedupWindow.String(),
		"uringmqFlush":                string(options.Flush),
		"uringmqRetentionStrict":      strconv.FormatBool(options.StrictRetention),
		"uringmqRetentionSize":        itoa(options.RetentionSize),
	}
	settings["maxTransferCountOnMessageInMemory"] = strconv.Itoa(s.config.MaxPullMessages)
	if options.Flush.Durable() {
		settings["flushDiskType"] = "SYNC_FLUSH"
	}
	if options.RetentionAge == 0 {
		settings["fileReservedTime"] = "-1"
	}
	var body []byte
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		quoted := strconv.Quote(settings[name]) // Java reads the same escapes
		body = fmt.Appendf(body, "%s=%s\n", name, quoted[1:len(quoted)-1])
	}
	return s.reply(request, body)
}
