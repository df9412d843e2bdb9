package remoting

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// withoutCounterpart are RocketMQ's figures of parts that this broker does not
// have. They are 0, because its exporter drops all figures if one is missing.
var withoutCounterpart = strings.Fields(`
	sendThreadPoolQueueSize sendThreadPoolQueueCapacity sendThreadPoolQueueHeadWaitTimeMills pullThreadPoolQueueHeadWaitTimeMills
	queryThreadPoolQueueSize queryThreadPoolQueueCapacity queryThreadPoolQueueHeadWaitTimeMills
	dispatchMaxBuffer dispatchBehindBytes pageCacheLockTimeMills
	startAcceptSendRequestTimeStamp remainTransientStoreBufferNumbs`)

func runtimeInfo(s *session, r request, status broker.Status) error {
	s.core.Producer.Flush()
	return s.query(r, func() error {
		table := runtimeTexts(status)
		maps.Copy(table, latencies(s.meters))
		for name, value := range runtimeNumbers(s, status) {
			table[name] = strconv.FormatInt(value, 10)
		}
		for _, name := range withoutCounterpart {
			table[name] = "0"
		}
		if s.RuntimeInfo != nil {
			maps.Copy(table, s.RuntimeInfo())
		}
		return s.write(r.header, wire.AppendJSON(nil, map[string]map[string]string{"table": table}))
	})
}

func runtimeNumbers(s *session, status broker.Status) map[string]int64 {
	oldestStoreTime := int64(-1)
	_ = s.results.lend(func(*store.Records) error { // The read takes one of the connection's turns.
		oldestStoreTime = cmp.Or(status.OldestStoreTime(s.ctx), -1)
		return nil
	})
	log, puts := status.Store.Stats(), status.Traffic.Puts.Totals()
	yesterday, today := status.Traffic.Midnights()
	return map[string]int64{
		"bootTimestamp":               status.Started.UnixMilli(),
		"brokerVersion":               wire.Version,
		"commitLogMinOffset":          log.LogStart,
		"commitLogMaxOffset":          log.LogEnd,
		"earliestMessageTimeStamp":    oldestStoreTime,
		"putMessageTimesTotal":        log.Messages,
		"putMessageSizeTotal":         puts.Bytes,
		"msgPutTotalYesterdayMorning": yesterday.Puts,
		"msgPutTotalTodayMorning":     today.Puts,
		"msgPutTotalTodayNow":         puts.Messages,
		"msgGetTotalYesterdayMorning": yesterday.Gets,
		"msgGetTotalTodayMorning":     today.Gets,
		"msgGetTotalTodayNow":         status.Traffic.Gets.Totals().Messages,
		"pullThreadPoolQueueSize":     s.spawned.Load() - 1 + status.Parked, // This request is not counted.
		"pullThreadPoolQueueCapacity": int64(s.settings.MaxParkedPulls),
		"uringmqSyncs":                log.Syncs,
		"uringmqBytesWritten":         log.BytesWritten,
		"uringmqPeakUnsyncedBytes":    log.PeakUnsyncedBytes,
		"uringmqLoopConnections":      int64(s.Server.Loops.Connections()),
	}
}

func runtimeTexts(status broker.Status) map[string]string {
	now, puts := time.Now(), status.Traffic.Puts.Totals()
	rates := func(of func(stats.Window) float64) string {
		return fmt.Sprintf("%.2f %.2f %.2f", of(stats.TenSeconds), of(stats.Minute), of(stats.TenMinutes))
	}
	messages := func(m *stats.Meter) string {
		return rates(func(w stats.Window) float64 { return m.MessageRate(w, now) })
	}
	requests := func(meters ...*stats.Meter) string {
		return rates(func(w stats.Window) (rate float64) {
			for _, m := range meters {
				span := m.Over(w, now)
				rate += span.Rate(span.Requests)
			}
			return rate
		})
	}
	logSpace := disk.SpaceOf(store.LogDir(status.Store.Dir()))
	backend, _ := status.Store.Backend()
	return map[string]string{
		"brokerVersionDesc":        wire.VersionName,
		"brokerActive":             strconv.FormatBool(status.Store.Err() == nil),
		"runtime":                  now.Sub(status.Started).Round(time.Second).String(),
		"putTps":                   messages(&status.Traffic.Puts),
		"getTransferredTps":        messages(&status.Traffic.Gets),
		"getTransferedTps":         messages(&status.Traffic.Gets), // This is how 4.9 spells it.
		"getFoundTps":              requests(&status.Traffic.Gets),
		"getMissTps":               requests(&status.Traffic.Misses),
		"getTotalTps":              requests(&status.Traffic.Gets, &status.Traffic.Misses),
		"putMessageAverageSize":    fmt.Sprintf("%.1f", float64(puts.Bytes)/float64(max(puts.Messages, 1))),
		"commitLogDiskRatio":       usedRatio(logSpace),
		"consumeQueueDiskRatio":    usedRatio(disk.SpaceOf(status.Store.Dir())),
		"commitLogDirCapacity":     fmt.Sprintf("Total : %s, Free : %s.", humanize.IBytes(uint64(logSpace.Size)), humanize.IBytes(uint64(logSpace.Free))),
		"remainHowManyDataToFlush": humanize.IBytes(uint64(status.Store.Stats().UnsyncedBytes)),
		"uringmqBackend":           string(backend),
	}
}

// usedRatio leaves out the blocks that only root may use, as df does. RocketMQ's word for unknown is -1.
func usedRatio(space disk.Space) string {
	if space.Size == 0 {
		return "-1"
	}
	return fmt.Sprintf("%.4f", float64(space.Used)/float64(space.Used+space.Free))
}

// putRanges are RocketMQ's, which counts whole milliseconds. Its exporter looks for each by name.
var putRanges = []struct {
	name string
	upTo time.Duration
}{
	{"<=0ms", time.Millisecond}, {"0~10ms", 10 * time.Millisecond}, {"10~50ms", 50 * time.Millisecond},
	{"50~100ms", 100 * time.Millisecond}, {"100~200ms", 200 * time.Millisecond}, {"200~500ms", 500 * time.Millisecond},
	{"500ms~1s", time.Second}, {"1~2s", 2 * time.Second}, {"2~3s", 3 * time.Second}, {"3~4s", 4 * time.Second},
	{"4~5s", 5 * time.Second}, {"5~10s", 10 * time.Second}, {"10s~", math.MaxInt64},
}

// latencies are the runtime figures about the time that sends and pulls take, in milliseconds.
func latencies(meters *stats.Meters) map[string]string {
	puts := meters.Sends.Recent()
	var ranges []string
	var faster int64
	for _, r := range putRanges {
		count := puts.UpTo(r.upTo)
		ranges, faster = append(ranges, fmt.Sprintf("[%s]:%d", r.name, count-faster)), count
	}
	quantile := func(q float64) string { return fmt.Sprintf("%.2f", puts.Quantile(q).Seconds()*1000) }
	roundedUp := func(d time.Duration) string { return strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10) }
	return map[string]string{
		"putLatency99":             quantile(0.99),
		"putLatency999":            quantile(0.999),
		"putMessageDistributeTime": strings.Join(ranges, " "),
		"putMessageEntireTimeMax":  roundedUp(puts.Longest),
		"getMessageEntireTimeMax":  roundedUp(meters.Fetches.Recent().Longest),
	}
}
