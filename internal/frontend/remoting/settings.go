package remoting

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// brokerConfig responds with the settings in the form of RocketMQ's broker.conf.
func brokerConfig(s *session, r request, status broker.Status) error {
	options, itoa := status.Store.Options(), func(n int64) string { return strconv.FormatInt(n, 10) }
	retention := options.Retention()
	settings := map[string]string{
		"brokerClusterName":           s.settings.Cluster,
		"brokerName":                  s.settings.Name,
		"brokerId":                    itoa(s.settings.ID),
		"brokerRole":                  cmp.Or(s.settings.RoleName, "ASYNC_MASTER"),
		"brokerPermission":            strconv.Itoa(s.broker.Permission()),
		"brokerIP1":                   s.conn.Local.Addr().String(),
		"bindAddress":                 s.Address.Addr().String(),
		"listenPort":                  itoa(int64(s.Address.Port())),
		"namesrvAddr":                 s.Namesrv,
		"storePathRootDir":            status.Store.Dir(),
		"flushDiskType":               "ASYNC_FLUSH",
		"flushIntervalCommitLog":      itoa(options.FlushInterval.Milliseconds()),
		"syncFlushTimeout":            itoa(s.settings.StoreTimeout.Milliseconds()),
		"mappedFileSizeCommitLog":     itoa(options.SegmentSize),
		"fileReservedTime":            strconv.FormatFloat(retention.Age.Hours(), 'f', -1, 64),
		"maxMessageSize":              strconv.Itoa(s.settings.MaxMessageSize),
		"defaultTopicQueueNums":       strconv.Itoa(s.settings.DefaultQueues),
		"autoCreateTopicEnable":       strconv.FormatBool(s.settings.AutoCreateTopics),
		"autoCreateSubscriptionGroup": strconv.FormatBool(s.settings.AutoCreateGroups),
		"enablePropertyFilter":        strconv.FormatBool(s.settings.SQLFilters),
		"useServerSideResetOffset":    "true",
		"storeReplyMessageEnable":     "false",
		"regionId":                    broker.Region,
		"traceOn":                     strconv.FormatBool(s.settings.Trace),
		"traceTopicEnable":            strconv.FormatBool(s.settings.Trace),
		"msgTraceTopicName":           topics.Trace,
		"messageDelayLevel":           s.settings.DelayLevels.String(),
		"timerMaxDelaySec":            itoa(int64(s.settings.TimerMaxDelay.Seconds())),
		"timerPrecisionMs":            "1",
		"transactionTimeOut":          itoa(s.settings.Transactions.Timeout.Milliseconds()),
		"transactionCheckInterval":    itoa(s.settings.Transactions.Interval.Milliseconds()),
		"transactionCheckMax":         strconv.Itoa(s.settings.Transactions.MaxChecks),
		"uringmqCompress":             string(options.Compression),
		"uringmqDedupWindow":          s.settings.DedupWindow.String(),
		"uringmqFlush":                string(options.Flush),
		"uringmqRetentionStrict":      strconv.FormatBool(options.StrictRetention),
		"uringmqRetentionSize":        itoa(retention.Size),
	}
	settings["maxTransferCountOnMessageInMemory"] = strconv.Itoa(s.settings.MaxPullMessages)
	if options.Flush.Durable() {
		settings["flushDiskType"] = "SYNC_FLUSH"
	}
	if retention.Age == 0 {
		settings["fileReservedTime"] = "-1"
	}
	var body []byte
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		quoted := strconv.Quote(settings[name]) // Java reads the same escapes.
		body = fmt.Appendf(body, "%s=%s\n", name, quoted[1:len(quoted)-1])
	}
	return s.respond(r, body)
}

// runningSettings responds with the settings under the names of their flags.
func runningSettings(s *session, r request, _ broker.Status) error {
	if s.RunningSettings == nil {
		return unsupported(r.Code)
	}
	return respondJSON(s, r, s.RunningSettings())
}

func updateBrokerConfig(*session, request, broker.Status) error { return wire.ErrRemoteConfig }

// cleanUp takes the requests to delete expired segments, expired queue files and the files of deleted topics.
// RocketMQ puts those off until asked. The store does them every second for as long as it can write,
// and no request may make it delete more: what it keeps beyond that is unread.
func cleanUp(s *session, r request, status broker.Status) error {
	if err := status.Store.Err(); err != nil {
		return fmt.Errorf("nothing is being deleted: %w", err)
	}
	return s.respond(r, nil)
}

// coldReadLimits has empty tables of groups, since the one limit is for the whole broker.
func coldReadLimits(s *session, r request, status broker.Status) error {
	rate := status.Store.Options().ColdReadRate
	return respondJSON(s, r, struct {
		Enabled  bool     `json:"coldDataFlowControlEnable"`
		Rate     int64    `json:"globalColdReadThreshold"`
		Readers  struct{} `json:"runtimeTable"`
		Settings struct{} `json:"configTable"`
	}{Enabled: rate > 0, Rate: rate})
}
